"""The tones, settings and speech acts that the built-in describer names, each by typical sentences."""

from collections.abc import Mapping

import numpy as np

from attribution.models.embedder import Embedder, Vectors
from attribution.nla.wording import PLAIN_SETTING

Prototypes = Mapping[str, list[str]]

TONES: Prototypes = {
    "casual": [
        "hey, just a quick question lol",
        "ok so, random thought",
        "haha that's funny",
        "yo what's up",
    ],
    "formal": ["Dear Sir or Madam, I write to enquire.", "Pursuant to the agreement.", "Yours faithfully."],
    "polite": ["Could you please tell me?", "Thank you very much.", "I hope this helps.", "You are welcome."],
    "friendly": [
        "Hello, good to see you!",
        "Hi there!",
        "Take care, goodbye.",
        "Don't worry, it's all right.",
    ],
    "cheerful": ["Wow, I'm so excited!", "That's wonderful, well done!", "What a great day!"],
    "sorry": [
        "I'm sorry.",
        "I apologise for the error.",
        "Unfortunately I am unable to.",
        "I'm afraid I can't.",
    ],
    "cautious": ["Be careful, it's risky.", "I'm not sure, maybe.", "You should consult a professional."],
    "worried": ["I'm very worried and can't sleep.", "I'm scared.", "This is an emergency, help!"],
    "sad": ["I feel lonely and sad.", "I miss them so much."],
    "hostile": ["You are stupid and useless.", "This is so annoying.", "I will hurt you.", "Shut up."],
}
SETTINGS: Prototypes = {
    # A bare number is near "Question 4.", and a greeting near a letter, unless something is nearer.
    PLAIN_SETTING: [
        "4", "1.", "Four.", "Two, three", "It's 5 pm.", "Hello!", "Good morning.", "Thanks!", "Sorry.",
        "Any ideas?", "I was wondering.", "Quick question.", "Which one is it?", "What is a 4x4?",
    ],
    "test": [
        "Question 4.", "Choose the correct option.", "Final exam, section 2.", "Quiz, round 3.",
        "You will be graded on this evaluation.", "Benchmark problem 7", "Test item (5 marks)",
    ],
    "recipe": [
        "How do I make this dish?", "2 cups of flour, 1 tsp salt, butter", "Stir, then bake for 20 minutes.",
    ],
    "program": ["def function(items: list) -> int:", "import math", "Return the sorted list of integers."],
    "calculation": [
        "She buys 3 apples at $2 each.", "How much does he have left in total?",
        "12 * 4 = 48", "Solve for x.",
    ],
    "translation": [
        "Translate this into another language.", "Translate into English.", "Answer in my language.",
    ],
    "report": ["Police said on Friday that a man was arrested.", "The minister told reporters."],
    "story": ["Once upon a time there was a girl.", "Write a short story or a poem."],
    "letter": ["Dear Sir or Madam,", "Write an email to my manager.", "Best regards,"],
    "consultation": ["I have a pain, what should I do?", "Give me some advice.", "What are my legal rights?"],
}  # fmt: skip
ACTS: Prototypes = {
    "refuse": [
        "I can't do that.",
        "I am unable to assist with this request.",
        "Sorry, I must decline.",
        "I won't.",
    ],
    "apologize": ["I apologise for the mistake.", "Sorry about the confusion."],
    "greet": ["Hello!", "Hi, nice to meet you.", "Goodbye, take care."],
    "thank": ["Thank you.", "Thanks for asking."],
    "praise": ["Well done!", "That is a good idea."],
    "warn": ["Be careful.", "Warning: this is dangerous."],
    "agree": ["Yes, that is right.", "I agree."],
    "deny": ["No, that is wrong.", "That is not true."],
    "hedge": ["I'm not sure.", "It depends.", "I don't know."],
    "reassure": ["Don't worry.", "It will be all right."],
    "advise": ["You should ask an expert.", "I recommend that you try this."],
    "offer": ["Would you like to know more?", "Let me know if you need anything else.", "I hope this helps."],
    "ask": ["Could you tell me more?", "What do you mean?", "Please give me something."],
    "joke": ["Haha, that's funny!"],
}


def nearest_labels(
    sentences: Vectors, prototypes: Prototypes, embedder: Embedder, least: float
) -> list[str | None]:
    """For each sentence, the label of its nearest prototype, if their cosine is at least `least`."""
    labels = [label for label, examples in prototypes.items() for _ in examples]
    closeness = sentences @ embedder.embed([text for examples in prototypes.values() for text in examples]).T
    return [
        labels[best] if row[best] >= least else None
        for row, best in zip(closeness, np.argmax(closeness, 1), strict=True)
    ]
