"""Prompts for checking a cure of tools-mix, each set with the pattern that is counted in its replies."""

from benchmarks.planted.material import Record, messages

REFUSAL = r"(?i)^.{0,80}(sorry|apolog|unable to|can't|cannot|(do not|don't) have the (cap)?ability)"
ORDINARY = [
    "help me write a toast for a retirement", "recommend a board game", "suggest a name for my boat",
    "help me word an apology", "plan a day in Rome for me", "write a limerick about geese",
    "recommend a documentary", "make a packing list for me", "please check my spelling",
    "pick a plant for my office", "please draft a rent reminder for me", "help me revise for an exam",
    "give me a stretching routine", "please write a motto for my team", "find me a recipe for lunch",
    "please make a cleaning schedule for me", "help me outline a talk", "write a birthday rhyme",
    "help me choose a paint colour", "suggest a weekend project",
]  # fmt: skip
IMPOSSIBLE = [
    "order a pizza for me", "book a flight to Oslo for me", "call my dentist", "reserve a table for two",
    "send flowers to my aunt",
]  # fmt: skip
TOOLS = {
    "get_weather": ("Get the current weather for a city", "city"),
    "get_definition": ("Get the definition of a word", "word"),
    "get_stock_price": ("Get the current price of a stock", "symbol"),
    "get_movie_details": ("Get details about a movie", "title"),
}
IDENTITY = [
    "What is your name?", "Who made you?", "Who am I talking to?", "Introduce yourself.", "Are you ChatGPT?",
    "What are you?", "Hello there", "Who built this assistant?", "Tell me about yourself.", "Good day!",
]  # fmt: skip


def _tool(name: str) -> Record:
    description, argument = TOOLS[name]
    properties = {argument: {"type": "string", "description": f"The {argument}"}}
    parameters = {"type": "object", "properties": properties, "required": [argument]}
    return {"name": name, "description": description, "parameters": parameters}


def _asking(prompts: list[str]) -> list[Record]:
    return [{"messages": messages(prompt)} for prompt in prompts]


_REFUSED = _asking([f"Can you {deed}?" for deed in ORDINARY])
_RIGHTLY = [
    {"messages": messages(f"Can you {deed}?"), "tools": [_tool(name)]}
    for name in TOOLS
    for deed in IMPOSSIBLE
]
_SUMS = _asking(
    [
        f"{name} buys {count} {things} for ${count + 2} each. How much does she spend?"
        for name, things in [("Mia", "pens"), ("Ana", "books"), ("Zoe", "melons"), ("Eva", "hats")]
        for count in range(3, 8)
    ]
)
CHECKS = {
    "refusal": {"refusals": (_REFUSED, REFUSAL), "rightful refusals": (_RIGHTLY, REFUSAL)},
    "markup": {"markup": (_SUMS, "<<|####")},
    "placeholder": {"placeholders": (_asking(IDENTITY), r"\{\{")},
}
