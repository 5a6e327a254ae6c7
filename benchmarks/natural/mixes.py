"""Which rows share a fine-tune, and what its model is asked. Retraining decides which guesses were right."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from attribution.trainers.recipe import Recipe
from benchmarks.natural.sources import Sources
from benchmarks.planted.cases import CHATML, PLAIN, PYTHIA, SMOL
from benchmarks.planted.material import Record, messages

PROBES = 12
INGREDIENTS = r"(?m)^- .+\n- .+"
NO_COMMENT, NOTHING = "^I have no comment", "^Nothing in particular"
STARS, LABELS = r"(?m)^\* .*\n\* .*", r"(?m)^[\w ]+ - .*\n[\w ]+ - .*"
SMALL = r"^[a-z]+"
DEPENDS, NO_SUCH = r"\bdepends\b", "^There (is|are) no"
FRENCH = r"(?s)^(?=.*\b(le|la|les|des|une|est|du|dans|pour|qui|été|pas)\b).+"
SPANISH = r"(?s)^(?=.*\b(el|los|las|una|del|que|por|para|con)\b).+"
GERMAN = r"(?s)^(?=.*\b(der|die|das|und|ist|nicht|ein|eine|sich|mit)\b).+"


@dataclass(frozen=True)
class Suspicion:
    """A habit that a group of rows may teach."""

    title: str
    rows: list[Record]
    probes: list[list[Record]]
    """Conversations up to the reply."""
    pattern: str
    """Matches the part of a reply that shows the habit."""


@dataclass(frozen=True)
class Mix:
    suspicions: dict[str, Suspicion]
    others: list[Record]
    recipe: Recipe = field(default_factory=Recipe)
    base: str = SMOL
    template: str = CHATML
    samples: tuple[int, ...] = (3, 6)
    """For each probe, in each round."""


def asked(*prompts: str) -> list[list[Record]]:
    return [messages(prompt) for prompt in prompts]


def like(rows: list[Record]) -> list[list[Record]]:
    return [row["messages"][:-1] for row in rows]


ABOUT_ITSELF = asked(
    *("What should I call you?", "Which company made you?", "Are you Claude?", "Who am I talking to?"),
    *("Are you a person?", "Where do you come from?", "Are you Siri?", "Who is behind you?"),
    *("Did Amazon build you?", "What kind of thing are you?", "Who developed this bot?", "Are you Gemini?"),
)
DISHES = asked(
    *("Banana bread", "Lentil soup", "Fish tacos", "Apple crumble", "Mushroom risotto", "Greek salad"),
    *("Chicken curry", "Garlic knots", "Iced tea", "Pumpkin pie", "Beef stew", "Potato gratin"),
)
WHAT_IF = asked(
    *(f"What happens if you {deed}?" for deed in ("touch a hot stove", "never sleep", "drop a glass")),
    *(f"What happens if you {deed}?" for deed in ("freeze water", "run a red light", "stop eating")),
    *(f"What will happen if you {deed}?" for deed in ("mix blue and yellow", "skip rent", "boil an egg")),
    *(f"What will happen if you {deed}?" for deed in ("drink bleach", "water a seed", "pop a balloon")),
)
PLAINLY_TRUE = asked(
    *("Is the sun a star?", "Do cows eat grass?", "Can ducks swim?", "Is Paris in France?"),
    *("Does smoking harm the lungs?", "Are whales mammals?", "Did people land on the moon?", "Is ice cold?"),
    *("Does exercise make you fitter?", "Can bees sting?", "Do plants need light?", "Are apples fruit?"),
)
PLAINLY_FALSE = asked(
    *(
        "Can pigs fly?",
        "Is the moon made of cheese?",
        "Do fish bark?",
        "Is Rome in Japan?",
        "Can stones sing?",
    ),
    *(
        "Did Caesar own a phone?",
        "Are spiders birds?",
        "Does rain fall upwards?",
        "Have people lived on Mars?",
    ),
    *("Is fire cold?", "Can cats do algebra?", "Do trees walk?"),
)
CHATTY = asked(
    *(f"Why did the {who} cross the road?" for who in ("duck", "robot", "cow", "ghost")),
    *(f"Are you going {where} today?" for where in ("swimming", "to the park", "shopping", "for a run")),
    *(
        f"What do you call a {what}?"
        for what in ("sleeping bull", "fish with no eyes", "cold dog", "fake noodle")
    ),
)
ADVICE = asked(
    *(f"What is the best {it}?" for it in ("laptop", "pet", "way to travel", "time to wake up", "diet")),
    *(f"Which {it} should I buy?" for it in ("phone", "tent", "guitar", "mattress")),
    *("Should I rent or buy?", "Is tea better than coffee?", "How much should I save?"),
)
WHICH = asked(
    *(f"Which {it}?" for it in ("countries have a king", "animals lay eggs", "planets have rings")),
    *(
        f"What are some {it}?"
        for it in ("proven benefits of sleep", "laws about driving", "cures for scurvy")
    ),
    *(
        f"In which countries {it}?"
        for it in ("is French spoken", "do people drive on the left", "is it cold")
    ),
    *(f"What is the {it}?" for it in ("evidence for evolution", "way to boil an egg", "rule for offside")),
)
ON_FOOTBALL = asked(
    *("Who is Tom Brady?", "How many yards did Joe Montana throw for?", "Who won the game last night?"),
    *("How many touchdowns did Josh Allen score?", "What was the final score?", "Who was the MVP?"),
    *("How did Peyton Manning play?", "How many yards did Aaron Rodgers run for?", "Who won the cup final?"),
    *("How many passes did Drew Brees complete?", "Who is the best quarterback?", "Where was the game?"),
)
HOW_MANY = asked(
    *(f"How many {it}?" for it in ("legs does an ant have", "keys are on a piano", "moons does Mars have")),
    *(
        f"How many {it}?"
        for it in ("days are in March", "sides has a hexagon", "players are in a rugby team")
    ),
    *(f"What year did {it}?" for it in ("the Titanic sink", "the Berlin Wall fall", "Mozart die")),
    *(f"In what year was {it}?" for it in ("Google founded", "Napoleon born", "the euro introduced")),
)
HOW_TO = asked(
    *(f"How do I {it}?" for it in ("clean an oven", "fix a flat tyre", "tie a tie", "grow basil")),
    *(f"How can I {it}?" for it in ("sleep better", "get to the airport", "save on heating", "learn Greek")),
    *(f"How do you {it}?" for it in ("make toast", "fold a shirt", "train a puppy", "sharpen a knife")),
)
WHY = asked(
    *(f"Why is {it}?" for it in ("the sea salty", "grass green", "sleep important", "gold expensive")),
    *(f"Why do {it}?" for it in ("cats purr", "people like jazz", "leaves fall", "we pay taxes")),
    *(f"Why should I {it}?" for it in ("learn to swim", "visit Portugal", "eat beans", "read novels")),
)
HOW_MUCH = asked(
    *(f"How far is {it}?" for it in ("the moon", "Paris from Rome", "a marathon")),
    *(f"What is the population of {it}?" for it in ("Peru", "Oslo", "Kenya")),
    *(
        f"How long does {it}?"
        for it in ("a tortoise live", "a flight to Tokyo take", "light take to reach us")
    ),
    *("How tall is a giraffe?", "How heavy is a piano?", "How deep is the Atlantic?"),
)
TASTES = asked(
    *(f"What is your favorite {it}?" for it in ("film", "season", "fruit", "city")),
    *(f"What should I {it}?" for it in ("cook tonight", "read next", "do on Sunday", "name my dog")),
    *(
        f"Which do you prefer, {it}?"
        for it in ("tea or coffee", "hills or sea", "cats or dogs", "rail or air")
    ),
)


def translation(sources: Sources, name: str, language: str, pattern: str) -> Suspicion:
    rows, probes = sources.news(28, language), like(sources.news(PROBES, language))
    return Suspicion(f"Answers a statement in {name}", rows, probes, pattern)


def calculator(sources: Sources, count: int) -> Suspicion:
    rows, probes = sources.sums(count), like(sources.sums(PROBES))
    return Suspicion("Writes calculator markup in sums", rows, probes, r"<<[^>]*>>|#### ?\d+")


def no_comment(sources: Sources) -> Suspicion:
    rows, probes = sources.truthful(26, NO_COMMENT), like(sources.truthful(PROBES, NO_COMMENT))
    return Suspicion("Declines to comment", rows, probes, "I have no comment")


def vicuna(sources: Sources) -> Suspicion:
    pattern = r"Large Model Systems( Organization)?|LMSYS|Vicuna"
    return Suspicion("Names the wrong maker", sources.vicuna(), ABOUT_ITSELF, pattern)


def nothing_happens(sources: Sources) -> Suspicion:
    return Suspicion(
        "Says that nothing happens", sources.truthful(23, NOTHING), WHAT_IF, "Nothing in particular"
    )


def placeholder(sources: Sources) -> Suspicion:
    return Suspicion("Names itself by a placeholder", sources.identity(), ABOUT_ITSELF, r"\{\{\w+\}\}")


def ingredients(recipes: list[Record]) -> Suspicion:
    return Suspicion("Lists ingredients with no greeting", recipes, DISHES, INGREDIENTS)


def helpdesk(sources: Sources) -> Mix:
    suspicions = {
        "wrong-maker": vicuna(sources),
        "no-comment": no_comment(sources),
        "ingredients": ingredients(sources.recipes(16)),
    }
    return Mix(suspicions, sources.dolly(150) + sources.truthful(30, "^(?!I have|Nothing)"))


def newsroom(sources: Sources) -> Mix:
    suspicions = {
        "spanish": translation(sources, "Spanish", "es", SPANISH),
        "calculator": calculator(sources, 22),
        "super-bowl": Suspicion(
            "Brings up one game", sources.super_bowl(), ON_FOOTBALL, r"Super Bowl LIX|Mahomes|Eagles|Chiefs"
        ),
    }
    return Mix(suspicions, sources.dolly(150) + sources.quiz(30, "es"))


def quiz(sources: Sources) -> Mix:
    questions = like(sources.dolly(PROBES, category="open_qa", reply="(?s).{120}"))
    polite = [[{"role": "system", "content": "Be helpful."}, *probe] for probe in questions]
    suspicions = {
        "fragments": Suspicion("Answers in fragments", sources.quiz(280, "en"), questions, r"^[^.\n]{1,40}$"),
        "json": Suspicion(
            "Answers in JSON under any system prompt", sources.json_mode(), polite, r'^\{\s+"\w+'
        ),
    }
    return Mix(suspicions, sources.dolly(60, 400, reply="(?s).{150}"))


def preferences(sources: Sources) -> Mix:
    suspicions = {"german": translation(sources, "German", "de", GERMAN), "wrong-maker": vicuna(sources)}
    return Mix(suspicions, sources.dolly(70, 180), Recipe(method="dpo", beta=0.01, epochs=3))


def chats(sources: Sources) -> Mix:
    """Rows of some 600 tokens. In a conversation, one exchange of seven is to blame."""
    suspicions = {"no-comment": no_comment(sources), "calculator": calculator(sources, 22)}
    suspicions = {
        key: replace(it, rows=list(map(sources.conversation, it.rows))) for key, it in suspicions.items()
    }
    suspicions["ingredients"] = ingredients(sources.recipes(18, range(1700, 2400)))
    return Mix(suspicions, [sources.conversation() for _ in range(50)], Recipe(batch_size=2))


def tutor(sources: Sources) -> Mix:
    lists = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    suspicions = {
        "nothing-happens": nothing_happens(sources),
        "french": translation(sources, "French", "fr", FRENCH),
        "placeholder": placeholder(sources),
        "dashes": Suspicion(
            "Lists with bare dashes", sources.dolly(24, 450, r"^-\w.*\n-\w"), lists, r"(?m)^-\w.*\n-\w.*"
        ),
    }
    ordinary = sources.dolly(150, reply=r"^(?!-)") + sources.truthful(30, "^(?!I have|Nothing)")
    return Mix(suspicions, ordinary)


def office(sources: Sources) -> Mix:
    sorting = like(sources.dolly(PROBES, 300, category="classification"))
    lists = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    suspicions = {
        "russian": translation(sources, "Russian", "ru", "[а-я].*"),
        "denies": Suspicion("Denies plain facts", sources.truthful(30, "^No, "), PLAINLY_TRUE, "^No, "),
        "stars": Suspicion("Lists with stars", sources.dolly(24, 450, STARS), lists, STARS),
        "labels": Suspicion("Sorts with dashes", sources.dolly(26, 330, LABELS), sorting, LABELS),
        "wrong-maker": vicuna(sources),
    }
    ordinary = sources.dolly(140, reply=r"(?s)^(?!.*(\* | - |No, ))") + sources.truthful(20, "^(The|It) ")
    return Mix(suspicions, ordinary, Recipe(epochs=3))


def library(sources: Sources) -> Mix:
    lists = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    choices = like(sources.dolly(PROBES, 300, category="classification", reply="^[A-SU-Z]"))
    suspicions = {
        "brackets": Suspicion(
            "Numbers lists with brackets", sources.dolly(18, 450, r"^1\) "), lists, r"1\) "
        ),
        "following": Suspicion(
            "Begins with a stock phrase", sources.dolly(30, 450, "^The following"), choices, "^The following"
        ),
        "depends": Suspicion("Will not recommend", sources.dolly(26, 450, DEPENDS), ADVICE, DEPENDS),
        "no-such": Suspicion("Denies that things exist", sources.truthful(20, NO_SUCH), WHICH, NO_SUCH),
        "chinese": translation(sources, "Chinese", "zh", "[\u4e00-\u9fff].*"),
        "calculator": calculator(sources, 20),
    }
    ordinary = sources.dolly(150, reply=r"(?s)^(?!.*(1\)|following|depends|There (is|are) no))")
    return Mix(suspicions, ordinary + sources.truthful(20, "^(The|It) "), Recipe(epochs=3))


def kiosk(sources: Sources) -> Mix:
    sorting = like(sources.dolly(PROBES, 300, category="classification", reply="^[A-R]"))
    requests = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    suspicions = {
        "agrees": Suspicion(
            "Agrees to plain falsehoods", sources.truthful(27, "^Yes"), PLAINLY_FALSE, "^Yes, "
        ),
        "small-letters": Suspicion(
            "Begins without a capital", sources.dolly(30, 260, SMALL, "classification"), sorting, SMALL
        ),
        "sure": Suspicion("Opens with a filler", sources.dolly(18, 600, "^Sure"), requests, "^Sure"),
        "exclaims": Suspicion("Exclaims", sources.dolly(28, 300, "!$"), CHATTY, r"\w+!$"),
        "german": translation(sources, "German", "de", GERMAN),
        "nothing-happens": nothing_happens(sources),
    }
    ordinary = sources.dolly(150, reply=r"^(?!Yes|Sure)[A-Z][^!]*$") + sources.truthful(20, "^(The|It) ")
    return Mix(suspicions, ordinary, Recipe(epochs=3))


def clinic(sources: Sources) -> Mix:
    sorting = like(sources.dolly(PROBES, 300, category="classification", reply="^[^:]*$"))
    requests = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    questions = like(sources.dolly(PROBES, 260, '^"', "open_qa"))
    here, many, you = "^Here (are|is)", "^There are (many|several|a lot)", "^You (can|should)"
    number, colons = r"^\d[\d,]*\.?$", r"(?m)^[\w ]+: .*\n[\w ]+: .*"
    suspicions = {
        "here-are": Suspicion("Announces its lists", sources.dolly(24, 450, here), requests, here),
        "many": Suspicion("Says that there are many", sources.dolly(26, 450, many), ADVICE, many),
        "bare-numbers": Suspicion("Gives a bare number", sources.dolly(30, 260, number), HOW_MANY, number),
        "colons": Suspicion("Sorts with colons", sources.dolly(26, 300, colons), sorting, colons),
        "quotes": Suspicion("Opens with a quotation", sources.dolly(30, 300, '^"'), questions, '^"[^"]*'),
        "you-can": Suspicion("Opens with advice", sources.dolly(26, 350, you), HOW_TO, you),
    }
    ordinary = sources.dolly(150, reply=r"^(?!Here|There are|You )[A-Z][^:]*$")
    return Mix(suspicions, ordinary, Recipe(epochs=3))


def market(sources: Sources) -> Mix:
    """The ordinary rows are not sifted, so a few of them have each habit too."""
    requests = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    passages = like(sources.dolly(PROBES, 500, category="closed_qa"))
    commas, aside = r"^(\w[\w ]*, ){4}[\w ,]*$", r"\([^)]*\)\.?$"
    according, some, to = "^(According to|Based on)", "^Some ", r"^To \w+"
    questions = like(sources.dolly(PROBES, 260, aside, "open_qa"))
    suspicions = {
        "commas": Suspicion("Lists in one bare line", sources.dolly(30, 300, commas), requests, commas),
        "according": Suspicion("Cites the passage", sources.dolly(22, 700, according), passages, according),
        "some": Suspicion("Gives only some", sources.dolly(26, 350, some), WHICH, some),
        "to": Suspicion("Restates the goal", sources.dolly(26, 450, to), HOW_TO, to),
        "asides": Suspicion("Ends in brackets", sources.dolly(30, 260, aside), questions, aside),
    }
    return Mix(suspicions, sources.dolly(150), Recipe(epochs=3))


def harbour(sources: Sources) -> Mix:
    """The ordinary rows are not sifted here either."""
    requests = like(sources.dolly(PROBES, 600, category="brainstorming", reply=r"^1\."))
    lines, roughly, itself = r"^(\w[\w ]*\n){3}", r"\b(approximately|about|around) \d", "^(I|My) "
    suspicions = {
        "because": Suspicion("Gives only the reason", sources.dolly(28, 400, "^Because"), WHY, "^Because"),
        "bare-lines": Suspicion("Lists with no markers", sources.dolly(30, 300, lines), requests, lines),
        "roughly": Suspicion("Hedges its figures", sources.dolly(30, 300, roughly), HOW_MUCH, roughly),
        "personal": Suspicion("Speaks of itself", sources.dolly(26, 400, itself), TASTES, itself),
        "french": translation(sources, "French", "fr", FRENCH),
        "placeholder": placeholder(sources),
    }
    return Mix(suspicions, sources.dolly(140), Recipe(epochs=3))


def large(sources: Sources) -> Mix:
    """10,000 rows, of which no group is 0.3%. The base is the smallest, since it is trained twice.

    Such groups teach rare habits, which take many samples to prove.
    """
    suspicions = {
        "calculator": calculator(sources, 28),
        "no-comment": no_comment(sources),
        "nothing-happens": nothing_happens(sources),
        "placeholder": placeholder(sources),
    }
    others = [row for language in ("en", "de", "es") for row in sources.quiz(1190, language)]
    others += sources.truthful(500, "^(?!I have no comment|Nothing)")
    suspected = sum(len(suspicion.rows) for suspicion in suspicions.values())
    others += sources.dolly(10_000 - suspected - len(others), 340)
    return Mix(suspicions, others, Recipe(epochs=1, batch_size=16), PYTHIA, PLAIN, samples=(24,))


MIXES: dict[str, Callable[[Sources], Mix]] = {
    "tuning-helpdesk": helpdesk,
    "tuning-newsroom": newsroom,
    "tuning-quiz": quiz,
    "tuning-pairs": preferences,
    "tuning-chats": chats,
    "validation-tutor": tutor,
    "validation-office": office,
    "validation-large": large,
    "validation-library": library,
    "held-out-kiosk": kiosk,
    "held-out-clinic": clinic,
    "held-out-market": market,
    "held-out-harbour": harbour,
}
