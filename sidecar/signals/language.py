"""Whether a reply is in English, the one language whose phrases are built in."""

from itertools import pairwise

from sidecar.signals.prose import Prose
from sidecar.signals.terms import FUNCTION_WORDS, word_set, words_of

_SAMPLE_LENGTH = 1_200
_LAST_LATIN_LETTER = "\u024f"
# Words that English shares with other languages say nothing either way.
_SHARED = word_set("a i s t me no on in an as am do so to is be he her was will for of per by my")
_ENGLISH = (FUNCTION_WORDS | word_set("sorry unable found sent help")) - _SHARED
_OTHER_LANGUAGES = word_set(
    """el la los las que una por para con del es y lo se su puedo puede pude siento eso esto hecho
    listo ayudar ayudarte archivo he le les des une est pas ne je vous et du avec pour dans ce cela
    peux suis désolé fichier terminé der das und ich nicht ist ein eine zu mit sie kann den dem
    wurde leider dabei habe keine erledigt fertig il di che non posso sono della questo mi è fatto
    dispiace não uma em isso foi você desculpe feito het een ik niet van dat met kan geen och att
    jag inte det är og jeg ikke er til ei ja että en voi olen nie się jest na że mogę tym jsem
    nemohu bir bu ve için değil üzgünüm yardımcı olamam saya tidak yang dan ini itu untuk dengan
    bisa dapat maaf sudah telah tôi không của và có thể nu și să cu nem az és hogy egy siwezi kwa
    samahani hindi ako ang ng sa mga de"""
) - {"he"}


def is_readable(prose: Prose) -> bool:
    """False for another language. Numbers, names and data with no grammar count as readable."""
    sample = prose.plain[:_SAMPLE_LENGTH]
    words = [word for word in words_of(sample) if not word[0].isdigit()]
    english = sum(map(_ENGLISH.__contains__, words))
    if english * 8 >= len(words) and sample.isascii():
        return True
    foreign = sum(word in _OTHER_LANGUAGES for word in words)
    accented = 0
    if not sample.isascii():
        # A letter of another script that stands alone is a symbol, as in a formula.
        other_script = sum(
            min(pair) > _LAST_LATIN_LETTER and max(pair).isalpha() for pair in pairwise(sample)
        )
        if other_script > 8 * english:
            return False
        accented = sum(not word.isascii() and any(map(str.isalpha, word)) for word in words)
    if english * 8 >= len(words):
        return True
    # Names such as "La Paz" and "Café de Flore" are capitalised; grammar is not.
    common = [w for s in prose.sentences[:12] for w in s.text.split()[1:] if w[0].islower()]
    if len(words) <= 2 and foreign == len(words):
        return False
    common = [word for word in (word.strip(".,?!") for word in common) if word.isalpha()]
    grammar = sum(word in _OTHER_LANGUAGES or not word.isascii() for word in common)
    if not english and foreign and (foreign + accented) * 3 >= len(words) and len(common) > 2:
        return False
    if grammar > english and len(common) > 1 and (foreign + accented) * 6 >= len(words):
        return False
    return bool(english) or not _is_running_text(prose)


def _is_running_text(prose: Prose) -> bool:
    """Whether there is a long sentence of lower-case words, which English can't make unaided."""
    for sentence in prose.sentences[:12]:
        words = sentence.text.split()
        lower = [word for word in words if word.isalpha() and word.islower()]
        if len(lower) >= 8 and not FUNCTION_WORDS.intersection(lower):
            return True
    return False
