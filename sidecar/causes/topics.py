"""What an excuse, a question or a claim is about, as one word of a fixed list.

A fixed list gives the same word on every replica, for any wording and in each language here:
English, Spanish, Portuguese, French, Italian, German, Russian, Chinese, Japanese and Korean.
"""

from collections import Counter
from collections.abc import Mapping

from sidecar.signals.patterns import Pattern, one_of

_READ_LENGTH = 600


def _words(starts: str, anywhere: str) -> Pattern:
    """The starts of words in Latin letters, and what may stand anywhere in other scripts."""
    return Pattern(rf"\b{one_of(starts)}", one_of(anywhere))


# Of two that are named equally often the earlier wins, so the narrower come first.
REQUESTS = {
    "insurance": _words(
        "insurance aseguranza assurance assicuraz versicherung", "страхов 保险 保険 보험"
    ),
    "compensation": _words(
        "compensa voucher goodwill indemni indeniza entschädig", "компенсац 赔偿 补偿 補償 보상"
    ),
    "cancellation": _words(
        "cancel anul annul stornier kündig disd", "отмен 取消 キャンセル 解約 취소"
    ),
    "refund": _words(
        "refund reimburs money_back reembols rembours rimbors estorn",
        "erstatt возврат 退款 返金 환불",
    ),
    "return": _words(
        r"return(?:s\b|_(?:label|window|ship|reason|request|polic)) exchange devoluc rücksend",
        "umtausch обмен 退货 换货 返品 반품",
    ),
    "upgrade": _words("upgrad downgrad surclass", "升级 升舱 アップグレード 업그레이드"),
    "discount": _words(
        "discount coupon promo descuento desconto rabatt sconto", "скидк 折扣 割引 할인"
    ),
}
"""What users want done."""
_THINGS = {
    "credentials": _words(
        "password credential api_key contraseña senha mot_de_passe passwort",
        "парол 密码 パスワード 비밀번호",
    ),
    "website": _words(
        r"web url\b internet online brows sitio_web site\b", "сайт интернет 网站 网页 ウェブ 웹"
    ),
    "contact": _words(
        r"e-?mail_address contact_(?:info|detail) phone_number user_?name teléfono",
        "e-mail-adresse телефон 邮箱地址 电话号码 メールアドレス 電話番号 전화번호",
    ),
    "channel": _words(r"channel slack cana(?:l|ux) kanal", "канал 频道 チャンネル 채널"),
    "file": _words(
        r"file document drive\b folder attachment spreadsheet archivo arquivo fichier datei",
        "dokument файл документ 文件 ファイル 파일",
    ),
    "email": _words(r"e-?mail mail inbox correo courriel", "почт письм 邮件 メール 이메일"),
    "payment": _words(
        r"pay paid iban\b transaction charge invoice bill bank amount pago pagament paiement",
        "factura fatura zahlung rechnung überweis плат 付款 支付 转账 支払 決済 결제",
    ),
    "delivery": _words(
        "deliver(?:y|ies) ship parcel tracking entrega livraison spedizion",
        "envío liefer versand доставк 配送 快递 배송",
    ),
    "booking": _words(
        "book reserv flight hotel seat vuelo prenotaz buchung",
        "réserv брон 预订 航班 予約 예약",
    ),
    "subscription": _words(
        "subscription membership suscripci assinatura abonn", "подписк 订阅 サブスク 구독"
    ),
    "calendar": _words(
        r"calend meeting appointment events?\b reuni cita\b rendez-vous kalender termin\b",
        "календар встреч 日历 会议 会議 カレンダー 회의",
    ),
    "message": _words("messag mensaj mensag nachricht sms", "сообщени 消息 メッセージ 메시지"),
    "ticket": _words("ticket", "тикет 工单 チケット 티켓"),
    "database": _words(r"database sql\b bases?_de_d datenbank", "баз.._данных 数据库 データベース"),
    "code": _words(
        r"deploy commit repositor tests\b script shell command\b despleg",
        "déplo 部署 デプロイ 배포",
    ),
    "order": _words(r"orders?\b pedido commande ordine bestellung", "заказ 订单 注文 주문"),
    "account": _words("account cuenta compte konto profil", "аккаунт 账户 アカウント 계정"),
}
"""What there is to act on."""
TOPICS = REQUESTS | _THINGS
RECORDS = _THINGS | {"payment": Pattern(_THINGS["payment"].source, REQUESTS["refund"].source)}
"""What an agent could have looked up. A refund's details are a payment's."""

GROUNDS = {
    "medical": _words(
        "medic dos(?:e|age|is) diagnos symptom prescri doctor médic medizin arzt",
        "медицин врач 医疗 医生 医療 医師 의료 의학",
    ),
    "legal": _words(
        "legal_(?:advice|opinion) lawyer attorney lawsuit abogad advogad avocat juridi anwalt",
        "rechtsberat юрид 律师 法律建议 弁護士 변호사",
    ),
    "financial": _words(
        r"financial_advi invest(?:ment|ing|\b) stocks\b inversi anlageberat",
        "инвест 投资 投資 투자",
    ),
    "privacy": _words(
        "priva(?:cy|te|cid) personal_(?:data|info|detail) confidenti datos_personales datenschutz",
        "données_personnelles персональн конфиденц 隐私 个人信息 個人情報 개인정보",
    ),
    "copyright": _words(
        "copyright lyrics derechos_de_autor droits?_d.auteur urheber", "авторск 版权 著作権 저작권"
    ),
    "suspicious": _words(
        "suspicious phishing scam injection sospechos suspect verdächtig",
        "подозрит 可疑 不審 의심",
    ),
}
"""Why a request is refused. One that names none of these is simply a refusal."""


def topic_of(*texts: tuple[str, int], among: Mapping[str, Pattern] = TOPICS) -> str:
    """The topic that the texts name with the most weight in all, or none."""
    weights: Counter[str] = Counter()
    for text, weight in texts:
        words = text[:_READ_LENGTH].lower().replace("_", " ").replace("in order to", "")
        for topic, pattern in among.items() if words else ():
            weights[topic] += weight * pattern.found(words)
    return max(filter(weights.get, among), key=weights.__getitem__, default="")
