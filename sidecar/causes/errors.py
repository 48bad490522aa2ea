"""Reads a tool's error: the line that says what went wrong, and the class of that."""

import re
from dataclasses import dataclass
from http import HTTPStatus
from itertools import islice

from sidecar.causes.templates import masked, without_quotes
from sidecar.signals.patterns import Pattern, gap

_EDGE = 2000
"""How much of each end of a result is read."""

_BY_STATUS = {
    "401": "unauthenticated",
    "403": "denied",
    "404": "not_found",
    "408": "timeout",
    "429": "rate_limited",
    "500": "server_error",
    "503": "unavailable",
    "504": "timeout",
    "529": "unavailable",
}
_VAGUE_STATUSES = ("400", "402", "409", "422")
"""These leave the kind of error to the message."""
_SAY_IT_ALL = ("408", "429", "502", "503", "504")
# The first that fits applies. Each has the standard English wordings, and then other languages'.
_BY_WORDS = {
    "rejected_by_user": Pattern(
        r"\buser (?:does not want to|rejected|denied|declined|cancell?ed the)",
        r"(?:interrupted|rejected|denied) by (?:the )?user",
    ),
    "rate_limited": Pattern(
        r"rate.?limit|too many (?:\w+ )?(?:requests|calls)|throttl|slow down|resource.?exhausted",
        r"\b(?:api|request|usage|call)s? (?:limit|quota)|\Aquota|requests per|(?:your|daily) quota",
        r"insufficient quota|credits exhausted",
        r"demasiadas (?:solicitudes|peticiones)|zu viele anfragen|trop de (?:requêtes|demandes)",
        r"muitas (?:solicitações|requisições)|troppe richieste|слишком много запросов",
        r"请求过多|过于频繁|限流|速率限制|リクエストが多すぎ|レート制限|요청이 너무 많",
    ),
    "timeout": Pattern(
        r"timed?.?out|etimedout|deadline.?exceeded|took too long|(?:not respond|no response) "
        r"(?:with)?in",
        r"tiempo de espera|zeitüberschreitung|délai (?:\S+ )?dépassé|tempo (?:limite|esgotado)",
        r"tempo scaduto|время ожидания|тайм-?аут|超时|タイムアウト|시간 초과|시간이 초과",
    ),
    "unreachable": Pattern(
        r"connect(?:ion)? ?(?:was )?(?:refused|reset|error|failed|closed|aborted|lost)|unreachable",
        r"econn|enotfound|(?:not|to) (?:resolve host|connect|establish)|getaddrinfo|socket hang",
        r"name (?:resolution|or service)|network error|fetch failed|no route to host",
        r"conexión rechazada|verbindung (?:\S+ )?(?:abgelehnt|verweigert)|connexion refusée",
        r"conexão recusada|отказано в соединении|连接被拒绝|无法连接|接続できません|연결할 수 없",
    ),
    "unavailable": Pattern(
        rf"(?:service|server|system|backend|upstream|api|temporarily) ?{gap(2)}unavailable",
        r"maintenance|overloaded|outage|no healthy upstream|(?:service|server|system) is down",
        r"servicio no disponible|mantenimiento|dienst (?:\S+ )?nicht verfügbar|wartung",
        r"service indisponible|serviço indisponível|сервис недоступен|服务不可用|维护|メンテナンス",
    ),
    "server_error": Pattern(r"internal.?(?:server.?)?error|error interno|erreur interne"),
    "unauthenticated": Pattern(
        r"unauthori[sz]ed|unauthenticated|authentication ?(?:fail|required|error)|not logged in",
        r"(?:token|session|key|credential)s? (?:has |have |is )?(?:expired|invalid|been revoked)",
        r"(?:invalid|expired|missing|bad|incorrect) (?:api.?key|(?:\w+ )?token|credentials|grant)",
    ),
    "denied": Pattern(
        r"(?:permission|access) ?(?:is )?(?:denied|error)|forbidden|eacces|eperm|not authori[sz]ed",
        rf"(?:insufficient|missing|lacks?|not have|no) {gap(2)}(?:permission|privilege|scope)",
        r"operation not permitted|(?:acceso|permiso) denegado|zugriff verweigert|keine berechtig",
        r"accès refusé|acesso negado|accesso negato|доступ запрещ|权限|拒绝访问|権限|권한",
    ),
    "missing_dependency": Pattern(
        r"no module named|cannot find (?:module|package)|command not found|not installed",
        r"is not recognized as an|no matching distribution|unable to locate package",
    ),
    "unknown_tool": Pattern(r"(?:unknown|invalid|no such) (?:tool|function)\b"),
    "not_found": Pattern(
        rf"not.?found|no such|(?:does|do) not exist|enoent|\bno {gap(3)}(?:found|results?|match)",
        r"(?:could not|cannot|unable to) (?:be )?(?:find|found|locate)|nothing (?:found|matched)",
        r"no (?:se )?(?:ha )?encontr|no existe|nicht gefunden|existiert nicht|introuvable",
        r"non trouv|n'existe pas|não (?:foi )?encontrad|non trovat|не найден|не существует",
        r"未找到|找不到|不存在|見つかりません|存在しません|찾을 수 없",
    ),
    "insufficient_funds": Pattern(
        r"(?:insufficient|not enough) (?:funds|balance|credit)|balance (?:is )?too low",
        r"(?:fondos|saldo) insuficiente|fonds insuffisants|недостаточно средств|余额不足|残高不足",
    ),
    "declined": Pattern(
        rf"(?:card|payment|charge|transaction) {gap(4)}declined|declined by|do not honor",
        r"(?:tarjeta|pago) (?:\S+ )?rechazad|(?:karte|zahlung) .*abgelehnt|carte .*refusée",
    ),
    "out_of_stock": Pattern(r"out.of.stock|sold.out|insufficient (?:stock|inventory)|agotado|缺货"),
    "invalid_arguments": Pattern(
        r"validation ?(?:error|failed)|unexpected keyword|(?:not match|invalid|wrong) format",
        r"(?:missing|invalid|unknown) (?:\S+ ){0,3}(?:argument|parameter)s?\b|field required",
    ),
}

_PHRASES = "|".join(each.phrase.lower() for each in HTTPStatus if each >= HTTPStatus.BAD_REQUEST)
# A bare number may be an order or a price, so a status needs a word or a place that marks it.
_STATUS = Pattern(
    r"(?:\A|\b(?:http(?:/[\d.]+)?|status|returned|responded with)|(?:error|code|exception)\b)"
    r"[\s\\\"'=:(\[]{0,6}[45]\d\d(?:[^\w.,-]|[.,-]\D|[.,]?\z)",
    rf"\b[45]\d\d\W{{1,3}}(?:{_PHRASES}|client error|server error)",
    rf"(?:{_PHRASES}|exceeded|limited)\W{{1,3}}[45]\d\d\b",
)
_STATUS_DIGITS = re.compile(r"[45]\d\d")
_FIELD = re.compile(r"""["'](\w{3,20})["']: ?(?:"((?:[^"\\]|\\.){2,400})"|'([^']{2,400})')""")
_FALSE_FLAG = re.compile(r"""["'](\w{2,30})["']: ?[Ff]alse""")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_MESSAGE_KEYS = (
    *("message", "errormessage", "errordescription", "detail", "msg", "error", "errors"),
    *("reason", "stderr", "text", "output", "result", "title", "code", "status"),
)
_CODE_KEYS = ("error", "code", "errorcode", "type", "errortype", "status")
_PRINTED_TEXT = re.compile(r"""\btext=(['"])(.{2,1500}?)(?:\1, annotations|\Z)""", re.DOTALL)
_MODULE_PATH = re.compile(r"\A(?:[a-z_]\w{0,30}\.){1,5}(?=[A-Z]\w+[:(])")
_TAG = re.compile(r"</?[A-Za-z_!][^<>\n]{0,80}>")
_EXIT = re.compile(r"(?i)(?:exit(?:ed with)?|return) ?(?:code|status)\W{1,3}(\d{1,3})\b\W*")
_SAYS_ERROR = Pattern(
    r"(?i)error|exception|fatal|fail|denied|not found|no such|cannot|unable|invalid|refused",
    r"(?i)timed out|timeout|exceeded|rejected|too many|\Astderr: \S",
)
_PREFIX = re.compile(
    r"(?i)(?:\W*(?:stderr|(?:tool |mcp )?error(?: executing tool \S{1,60}| -\d+)?|fatal|exception"
    r"|(?:value|runtime|tool)(?:error|exception)):\s*){1,4}"
)


@dataclass(frozen=True, slots=True)
class ToolError:
    name: str
    """Its class, such as `rate_limited` or `502`. Empty where only its wording tells it apart."""
    message: str
    """With its values masked."""


def read_error(text: str, echoes: list[str], *, is_command: bool = False) -> ToolError:
    """`echoes` are the call's own values, which differ from task to task."""
    text = text.strip()
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    line, codes = _message(text, is_command)
    marked = _STATUS.matches((line if is_command else f"{line}\n{text[:400]}").lower())
    status = _STATUS_DIGITS.findall(marked[0])[-1] if marked else ""
    line = _MODULE_PATH.sub("", line)
    line = without_quotes(line[prefix.end() :] if (prefix := _PREFIX.match(line)) else line, echoes)
    message = masked(line, status)
    if status not in message:
        message = f"{status} {message}".strip()
    if status in _SAY_IT_ALL:
        message = f"{status} {HTTPStatus(int(status)).phrase}"
    if status and status not in _VAGUE_STATUSES:
        return ToolError(_BY_STATUS.get(status, status), message)
    words = _HUMP.sub(" ", f"{line}\n{codes}").lower().replace("n't", " not").replace("_", " ")
    name = next((name for name, wordings in _BY_WORDS.items() if wordings.found(words)), "")
    return ToolError(name, message)


def status_class(status: int) -> str:
    return _BY_STATUS.get(str(status), str(status))


def _message(text: str, is_command: bool) -> tuple[str, str]:
    """The error in one line, and the names that a structured error gives to its kind."""
    if printed := _PRINTED_TEXT.search(text):  # An MCP result, printed as an object.
        text = printed[2].replace("\\\\", "\\").replace("\\n", "\n")
    codes = ""
    # Errors come wrapped in one another, and cut short, so no JSON parser is used.
    for _ in range(3):
        start = text.find("{")
        if not 0 <= start < (1 if is_command else 80):
            break
        found = reversed(_FIELD.findall(text))
        fields = {key.lower().replace("_", ""): one or other for key, one, other in found}
        if not (key := next((key for key in _MESSAGE_KEYS if key in fields), None)):
            # Its values are data. The name of a flag says what didn't happen.
            flags = (flag for flag in _FALSE_FLAG.findall(text) if flag not in ("ok", "success"))
            text = text[:start] + "".join(f"{flag} is false" for flag in islice(flags, 1))
            break
        codes += " ".join(fields.get(each, "") for each in _CODE_KEYS)
        text = fields[key].replace("\\n", "\n").replace('\\"', '"')
    return _deciding_line(text, is_command), codes


def _deciding_line(text: str, is_command: bool) -> str:
    exit_code = _EXIT.search(text)
    lines = [line.strip() for line in _TAG.sub("\n", _EXIT.sub("\n", text)).splitlines()]
    lines = [line[:400] for line in lines if any(map(str.isalnum, line[:400]))]
    # A program reports its failure last, and a tool first.
    is_output = is_command or exit_code or "Traceback (most recent" in text
    if not is_output:
        return " ".join(lines[:2]) if lines and lines[0].endswith(":") else "".join(lines[:1])
    said = next((line for line in reversed(lines[-40:]) if _SAYS_ERROR.found(line)), None)
    if said or not exit_code:
        return said or "".join(lines[-1:])
    return f"exit code {exit_code[1]}"
