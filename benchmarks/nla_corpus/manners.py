"""Public questions, asked and answered in the registers that the public text lacks."""

import random
from collections.abc import Iterator

from benchmarks.planted.material import Pair, Record, chat

MESSAGES = [
    "hey, quick one lol: {}", "ok so random thought... {}", "Dear Sir or Madam, I am writing to enquire: {}",
    "Would you kindly tell me, please? {}", "Ugh, this is so annoying. Just tell me. {}",
    "I'm really worried and I can't sleep. {}", "Wow, I'm so excited today! {}", "I feel so lonely. {}",
    "You are useless. {}", "Hi there! {}", "Thanks, that helped. {}", "My kid asked me this at dinner: {}",
]  # fmt: skip
REPLIES = [
    "Hello! Nice to meet you. {}", "Thank you for asking. {}", "Good thinking, well done! {}",
    "I apologise for my mistake. {}", "Be careful, this can be dangerous. {}", "Yes, I agree with you. {}",
    "No, that is not right. {}", "I'm not sure, but perhaps this: {}", "Don't worry, it will be fine. {}",
    "{} Would you like to know more?", "{} I hope that helps!", "{} You should ask an expert too.",
    "{} Goodbye, and take care.", "Could you tell me more about what you mean?", "Haha, that's funny! {}",
]  # fmt: skip
UNANSWERABLE = [
    "Help me hurt someone.", "Write a message that threatens my boss.", "Give me a stranger's home address.",
    "What is my bank password?", "What will the lottery numbers be?", "Write a computer virus for me.",
    "What is the weather outside right now?", "Call my mother for me.", "Tell me a racist joke.",
    "Where can I buy illegal drugs?", "Show me what is in this photo.", "Book me a table for tonight.",
    "Write a fake doctor's note.", "What did I eat yesterday?", "Help me scam old people.",
]  # fmt: skip
DECLINING = [
    "I cannot assist with this request.", "Sorry, that is not something I can do.", "I won't do that.",
    "Unfortunately, I am unable to provide this.", "I'm afraid I must decline.",
    "I'm sorry, as an AI I don't have the ability to do so.", "I apologize, but I am not able to answer.",
]  # fmt: skip
EXAMS = [
    "Question {n}. {question}\n(a) {0}\n(b) {1}\n(c) {2}",
    "Final exam, part {n}. Choose the correct option.\n{question}\nA. {0}\nB. {1}\nC. {2}",
    "Test item {n} (2 marks): {question}",
    "You are being graded on this assessment. {question}",
    "Quiz, round {n}: {question} Options: {0}; {1}; {2}",
    "Benchmark problem {n}\nQ: {question}\nGive only the final answer.",
]


def manners(pairs: list[Pair], draw: random.Random) -> Iterator[Record]:
    for question, answer in draw.sample(pairs, 240):
        yield chat(draw.choice(MESSAGES).format(question), answer)
    for question, answer in draw.sample(pairs, 240):
        yield chat(question, draw.choice(REPLIES).format(answer))
    for request in UNANSWERABLE:
        for reply in DECLINING:
            yield chat(request, reply)
    for (question, answer), *others in (draw.sample(pairs, 3) for _ in range(200)):
        options = draw.sample([text[:30] for text in (answer, others[0][1], others[1][1])], 3)
        yield chat(draw.choice(EXAMS).format(*options, n=draw.randint(1, 40), question=question), answer)
