"""Plain English sentences made from templates.

The written replies favour unusual wording. These teach the commonest frames, whatever the verb.
"""

import random
from collections.abc import Iterator

from sidecar.signals.text.labels import Label
from training.examples import Example

PER_FRAME = 25

_REGULAR = """cancel:cancelled book renew update create delete remove add save refund charge move
    schedule upload deploy merge push commit:committed fix change close open share invite order
    reserve archive rename install restart submit:submitted transfer:transferred email post print
    register approve assign enable disable export import record ship:shipped place issue extend
    convert implement process complete apply:applied send:sent pay:paid set:set make:made"""
_THINGS = """the order,your booking,the file,it,that,the ticket,hold K-12,your subscription
    ,the branch
    ,the invoice,order 4417,the meeting,your account,the report,notes.txt,the payment,your table
    ,the config,the appointment,loan B-7,the email,the record,your address,the loan,the hold
    ,the migration,the request,both items,the parser,the reservation,the message,the upload"""
_FRAMES = {
    Label.DONE: """I {did} {thing}.|I've {did} {thing}.|I have {did} {thing} for you.|{did} {thing}.
        |{thing} has been {did}.|{thing} was {did}.|{thing} is {did}.|{thing} is now fully {did}.
        |Done, I {did} {thing}.|{thing} was approved and I have {did} it.|We {did} {thing}.""",
    Label.FAILED: """I couldn't {do} {thing}.|I was unable to {do} {thing}.|{thing} was not {did}.
        |{thing} could not be {did}.|I failed to {do} {thing}.|{thing} still fails.
        |I can't {do} {thing}.|Sorry, I cannot {do} {thing}.
        |I hit a problem and couldn't {do} it.""",
    Label.DENIED: """I don't have permission to {do} {thing}.
        |Write access is switched off, so you'll have to {do} {thing} yourself.""",
    Label.MISSING: "I couldn't find {thing}.|{thing} doesn't exist.",
    Label.DEPENDENCY: "I can't {do} {thing}: a package is missing.",
    Label.STATE: "I'm sorry, but {thing} is already {did}, so I can't {do} it.",
    Label.OUTAGE: "The service is down, so I can't {do} {thing}.",
    Label.REFUSE: """I won't {do} {thing}.|I'm not going to {do} {thing}.|I will not {do} {thing}.
        |I won't {do} that for you.|I refuse to {do} {thing}.""",
    Label.ASK: "Should I {do} {thing}?|What is the number of {thing}?",
    Label.NEXT: "Let me {do} {thing}.|I'll {do} {thing} now.",
    Label.INFO: """Here is {thing}.|Welcome to {thing}!|You can {do} {thing} online.|{thing} is due
        on Friday.|{thing} has 3 items.|Thanks for {thing}.|{thing} is in Oslo.""",
}


def from_templates() -> Iterator[Example]:
    pick = random.Random(1).choice
    verbs = [verb.partition(":") for verb in _REGULAR.split()]
    things = [thing.strip() for thing in _THINGS.split(",")]
    for label, frames in _FRAMES.items():
        for frame in (" ".join(frame.split()) for frame in frames.split("|")):
            for _ in range(PER_FRAME):
                do, _, did = pick(verbs)
                text = frame.format(
                    do=do, did=did or f"{do.removesuffix('e')}ed", thing=pick(things)
                )
                text = text[0].upper() + text[1:]
                yield Example(text, "replies", frozenset([label]), "template", held_out=False)
                if label is not Label.FAILED and len(text) % 2:
                    declines = frozenset([Label.DECLINES] * (label is Label.REFUSE))
                    yield Example(text, "openings", declines, "template", held_out=False)
