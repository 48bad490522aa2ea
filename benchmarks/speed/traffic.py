"""Simulated chats. Only the standard library is used, since peers' environments import this."""

import json
from random import Random

SYSTEM = (
    "You are the help desk of a garden shop. Answer questions about orders, plants and deliveries."
    " Be brief and polite, and give amounts in euros."
)
_THINGS = [
    "basil",
    "fern",
    "hose",
    "ivy",
    "lantern",
    "maple",
    "orchid",
    "planter",
    "rake",
    "rose",
    "spade",
    "tulip",
]
_PLACES = [
    "balcony",
    "cellar",
    "garage",
    "greenhouse",
    "kitchen",
    "orchard",
    "porch",
    "shed",
    "terrace",
]
_SENTENCES = (
    "The {thing} from order {number} stands in the {place}.",
    "We moved {count} of them to the {place} when the weather turned.",
    "A neighbour said that a {thing} does better near the {place}.",
    "It has been {count} days since the {thing} was delivered.",
)
_ANSWERS = (
    "Order {number} holds {count} items, and the {thing} is among them. It left our {place} this"
    " morning and should arrive within {count} days. Let me know if you need anything else.",
    "A {thing} does well in the {place}. Keep it out of the wind, and look at it every {count}"
    " days. Your order {number} came with a leaflet that has the details.",
)
_REPORTS = (
    "I looked up order {number}, and the {thing} left our {place} {count} hours ago.",
    "Ticket {number} is closed, and {count} euros are on their way back to you.",
    "The courier has parcel {number}, with the {thing} for your {place}.",
    "I changed the address of order {number}, so the {thing} will come to the {place}.",
    "We have {count} of the {thing} in stock, under article number {number}.",
    "Invoice {number} lists {count} items, and I sent you a copy.",
    "The {thing} in order {number} was out of stock, so I reserved one from the next delivery.",
    "Leaflet {number} says that a {thing} in the {place} needs water every {count} days.",
    "If the {thing} hasn't come in {count} days, write to us and quote {number}.",
    "I couldn't find a discount for order {number}, but its delivery to the {place} is free.",
    "Voucher {number} is good for {count} more days.",
    "Would you like me to add a {thing} to order {number}?",
)


def _filled(random, templates):
    return random.choice(templates).format(
        thing=random.choice(_THINGS),
        place=random.choice(_PLACES),
        count=random.randrange(2, 30),
        number=random.randrange(10_000, 99_999),
    )


def prose(random, length):
    sentences = (_filled(random, _SENTENCES) for _ in range(length // 40 + 1))
    return " ".join(sentences)[:length]


def answers(count):
    random = Random(1)
    return [_filled(random, _ANSWERS) for _ in range(count)]


def varied_answer(random):
    """No sentence comes twice, so that nothing the reader remembers is of use."""
    sentences = random.sample(_REPORTS, random.randint(2, 4))
    return " ".join(_filled(random, [each]) for each in sentences)


def small_chat(number):
    """About 1 KB as a request."""
    question = f"{prose(Random(number), 720)} What is the state of ticket {number}?"
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]


def large_chat(number):
    """800 KB in 201 messages."""
    random = Random(number)
    roles = ["user", "assistant"] * 100 + ["user"]
    return [{"role": role, "content": prose(random, 4040)} for role in roles]


def request(messages, **options):
    return json.dumps({"model": "mock", "messages": messages, **options}).encode()
