"""OpenAssistant message trees."""

from collections.abc import Iterator

from attribution.corpus.document import Chat, Message
from attribution.corpus.fields import Fields, describe
from attribution.corpus.limits import MAX_CONTAINERS, MAX_RECORD_CHARACTERS, BadRecord
from attribution.corpus.messages import MessageReader, untrained


def is_tree(root: object) -> bool:
    return isinstance(root, dict) and bool(Fields(root, "the prompt").present("replies"))


def read_tree(root: object, reader: MessageReader) -> list[Chat]:
    """A conversation for each path from the root to a leaf. A reply is trained in the first that has it."""
    chats = []
    messages = characters = 0
    for path in _paths(root, [], reader):
        messages += len(path)
        characters += sum(len(message.content) for message in path)
        if messages > MAX_CONTAINERS or characters > MAX_RECORD_CHARACTERS:
            raise BadRecord("the tree's paths together are over the limit on a record's size; split it")
        chats.append(Chat(kind="chat", messages=tuple(path)))
    return chats


def _paths(node: object, context: list[Message], reader: MessageReader) -> Iterator[list[Message]]:
    replies = Fields(node, "a reply").take("replies") or []
    if not isinstance(replies, list):
        raise BadRecord(f"replies should be a list, not {describe(replies)}")
    path = context + reader.read([node])
    if not replies:
        yield path
    for reply in replies:
        yield from _paths(reply, path, reader)
        path = untrained(path)
