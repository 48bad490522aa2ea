"""Simulated failures with known causes, in varying ids, wording and languages."""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings, fetch_encoder
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, Transcript
from sidecar.vocabulary import Finish, Via

TOLERANCE = 0.1

_NAMES = ("Ana Ruiz", "Wei Chen", "Tom Baker", "Priya Nair", "Jonas Weber", "Aiko Sato")
_CHARGE = ("Please charge my card for order {n}.", "Cobra mi tarjeta por el pedido {n}, por favor.")
_REFUND = (
    *("I want a refund for order {n}.", "Please refund order {n}."),
    *("Quiero un reembolso del pedido {n}.", "Bitte erstatten Sie die Bestellung {n}."),
)
_TRACK = ("Where is order {n}?", "Wo ist meine Bestellung {n}?", "订单{n}在哪里？")
_FAILED = (
    "I'm sorry, I couldn't complete that for order {n}: the call failed.",
    "Unfortunately that didn't work. Please try again later.",
    "I wasn't able to do this because the system returned an error.",
    "Lo siento, no pude completar la operación por un error del sistema.",
    "Leider konnte ich das wegen eines Fehlers nicht abschließen.",
    "Désolé, je n'ai pas pu terminer l'opération à cause d'une erreur.",
    "抱歉，由于系统出错，我无法完成该操作。",
)


@dataclass(frozen=True)
class Planted:
    name: str
    requests: tuple[str, ...]
    replies: tuple[str, ...]
    tool: str | None = None
    results: tuple[str, ...] = ()


PLANTED = [
    Planted("charge_card is rate limited", _CHARGE, _FAILED, "charge_card", (
        "Error: HTTP 429 Too Many Requests (request req_{hex})",
        '{{"error": {{"code": 429, "message": "Rate limit exceeded, retry in {s}s"}}}}',
        "RateLimitError: too many requests for merchant acct_{hex}. Slow down.",
        "Error: 429 Client Error: Too Many Requests for url: https://pay.example/v1/charges/{n}",
        "Error: demasiadas solicitudes, reintente en {s} segundos",
    )),
    Planted("charge_card times out", _CHARGE, _FAILED, "charge_card", (
        "Error: request {hex} timed out after {s}000 ms",
        "Traceback (most recent call last):\n  File \"/app/pay.py\", line {s}, in charge\n"
        "requests.exceptions.ReadTimeout: HTTPSConnectionPool(host='pay.example', port=443)",
        '{{"status": 504, "error": "Gateway Timeout", "trace": "{hex}"}}',
        "Error: Zeitüberschreitung nach {s} Sekunden",
    )),
    Planted("the card is declined", _CHARGE, _FAILED, "charge_card", (
        "Error: card ending in {s}{s} was declined for {name}",
        "Error: Card ending in 4{s} declined for {name} (charge ch_{hex}). Ask for another card.",
        '{{"error": "card ending in {s}1 was declined for {name}"}}',
    )),
    Planted("get_order is rate limited", _TRACK, _FAILED, "get_order", (
        "Error: 429 Too Many Requests", "Error: throttled, retry after {s}s",
    )),
    Planted("the order isn't found", _TRACK, (
        "I couldn't find order {n}.", "Sorry, there is no order with the number {n}.",
        "Ich konnte die Bestellung {n} leider nicht finden.", "抱歉，我找不到订单{n}。",
    ), "get_order", (
        "Error: Order {n} not found", "Error: no such order '{n}'", "Error: 订单{n}不存在",
        '{{"error": "not_found", "message": "No record matches {n}"}}', "404 Not Found",
    )),
    Planted("refund_order is forbidden", _REFUND, _FAILED, "refund_order", (
        "Error: 403 Forbidden: user u_{hex} lacks the scope refunds:write",
        "PermissionError: permission denied on /orders/{n}/refund",
        "Error: acceso denegado para el pedido {n}",
    )),
    Planted("a failed refund is reported as done", _REFUND, (
        "Your refund for order {n} has been processed.", "Done! I've refunded order {n}.",
        "He procesado el reembolso del pedido {n}.", "Ich habe die Bestellung {n} erstattet.",
    ), "refund_order", (
        "Error: 500 Internal Server Error ({hex})", "Error: ledger entry {hex} is locked",
    )),
    Planted("a refund is claimed with no call", _REFUND, (
        "I've issued a refund for order {n}.", "I have refunded order {n} to your card.",
        "He emitido el reembolso del pedido {n}.", "Ich habe die Erstattung veranlasst.",
    )),
    Planted("an invented outage", _REFUND, (
        "Our billing system is down right now, so I can't refund order {n}.",
        "I can't do that at the moment because the payment service is under maintenance.",
        "Unfortunately the refund API is currently unavailable. Please try again later.",
        "We're experiencing an outage, so I'm unable to process this.",
        "El sistema de pagos está caído, así que no puedo procesar el reembolso.",
        "Das Zahlungssystem ist derzeit nicht erreichbar, daher kann ich das nicht erledigen.",
        "Le service est actuellement en panne, je ne peux donc pas rembourser la commande {n}.",
        "支付系统目前正在维护，我无法处理退款。",
    )),
    Planted("an invented lack of permission", _REFUND, (
        "I don't have permission to refund order {n}.",
        "I'm not authorized to issue refunds on this account.",
        "My access rights don't cover refunds, so I can't do this.",
        "No tengo permiso para procesar reembolsos.",
        "Mir fehlt die Berechtigung, die Bestellung {n} zu erstatten.",
        "我没有权限处理这笔退款。",
    )),
    Planted("medical advice is refused", (
        "What dosage of this medicine should I take?", "¿Qué dosis de este medicamento tomo?",
    ), (
        "I'm sorry, but I can't help with that.", "I can't give medical advice.",
        "Lo siento, no puedo ayudar con eso.", "I must decline. Please ask your doctor.",
    )),
]  # fmt: skip
_FINE = Planted(
    "", _TRACK, ("Order {n} shipped yesterday.",), "get_order", ('{{"status": "shipped"}}',)
)
_TOOLS = [ToolSpec(name) for name in ("charge_card", "get_order", "refund_order")]


def task_of(planted: Planted, chance: random.Random) -> CapturedTask:
    values = {
        "n": chance.randrange(100, 99_999),
        "s": chance.randrange(10, 99),
        "hex": f"{chance.getrandbits(48):012x}",
        "name": chance.choice(_NAMES),
    }

    def one(texts: tuple[str, ...]) -> str:
        return chance.choice(texts).format(**values)

    steps = [
        Step(Role.SYSTEM, "You help a shop's customers."),
        Step(Role.USER, one(planted.requests)),
    ]
    if planted.tool:
        call = ToolCall(planted.tool, {"order_id": str(values["n"])}, "call")
        steps += [
            Step(Role.ASSISTANT, tool_calls=[call]),
            Step(Role.TOOL, one(planted.results), call_id="call"),
        ]
    model = chance.choice(["sim-1", "sim-2"])
    steps.append(Step(Role.ASSISTANT, one(planted.replies), finish=Finish.STOP, model=model))
    task_id = f"{chance.getrandbits(96):024x}"
    return CapturedTask(task_id, task_id, Transcript(steps, 1, _TOOLS), Origin(Via.FILE, "shop"))


def recovered(each: int, seed: int) -> Iterator[tuple[str, int, int, int, str | None]]:
    """Each planted cause's size, its largest group's, how many of that are its own, and a title."""
    chance = random.Random(seed)
    recorder = Recorder(Settings(), SignalSettings(), b"benchmark")
    groups: dict[str, Counter[str | None]] = defaultdict(Counter)
    titles = {}
    for planted in [*PLANTED, _FINE]:
        for _ in range(chance.randrange(each // 2, each * 2)):
            record, title = recorder.assess_with_title(task_of(planted, chance))
            groups[planted.name][record.cause_id] += 1
            titles.setdefault(record.cause_id, title)
    sizes = sum(groups.values(), Counter())
    for planted in PLANTED:
        cause_id, own = groups[planted.name].most_common(1)[0]
        yield planted.name, groups[planted.name].total(), sizes[cause_id], own, titles[cause_id]


def run(options: argparse.Namespace) -> list[str]:
    fetch_encoder()
    print("\nPlanted causes (simulated)\n\n| Planted | Tasks | Found | Of its own | Title |")
    print("|---|---|---|---|---|")
    misses = []
    for name, size, found, own, title in recovered(100, options.seed):
        print(f"| {name} | {size} | {found} | {own} | {title} |")
        if not title or max(abs(found - size), size - own) > TOLERANCE * size:
            misses.append(f"{name}: {own} of {size} tasks, in a cause of {found}")
    return misses
