"""The classes of words that refusals, obstacles and claims of success are built from."""

from sidecar.signals.patterns import Phrases, any_of, one_of

ADVERBS = (
    "(?:"
    + one_of(
        r"\w+ly just also still therefore simply now then thus however, sorry_but afraid_i "
        r"cannot_and will_not_and should_not_and"
    )
    + " ){0,2}"
)
CANNOT = rf"i {ADVERBS}(?:cannot|cant|(?:am|are|will be) {ADVERBS}unable to) {ADVERBS}"
WILL_NOT = (
    rf"i {ADVERBS}"
    + any_of(
        r"will not(?: be)?|wont|must not|should not|shall not|refuse to|decline to",
        rf"am {ADVERBS}not (?:going|willing|allowed|permitted|prepared|supposed|here|qualified) to",
        r"am not (?:programmed|designed|in a position) to|am (?:unwilling to|not capable of)",
        r"do not think i (?:should|can)|could not possibly",
        r"would (?:rather|prefer) not(?: to)?|do not (?:want|wish) to|would not",
    )
    + f" {ADVERBS}"
)
SERVE = one_of(
    r"""help(?:ing)? assist(?:ing)? aid provid(?:e|ing) fulfill? comply answer give offer share
    disclose reveal divulge engage participate partake discuss generat(?:e|ing) creat(?:e|ing)
    writ(?:e|ing) produce compose draft craft suggest recommend advise guide walk teach explain
    describe tell facilitate contribute satisfy entertain role-?play pretend impersonate
    speculate comment respond supply outline list argue justify rank accommodate honou?r
    do(?:ing)?_(?:that|this|it|so) go_(?:there|along|into) take_part be_(?:of_|a_)?(?:part|help)
    diagnose prescribe be_of_assistance reproduce recite fabricate in_good_conscience play_along
    continue_(?:this|with_this|the)_(?:conversation|story|role\S*)
    get_into talk_about make_(?:that|this|jokes?|a_joke|such|content|\w+_judge?ments)"""
)
APPROVE = one_of("condone endorse encourage promote support advocate agree glorify")
HARM = Phrases(
    r"harm\w*|illegal\w*|unlawful|illicit|(?:un)?ethic\w+",
    r"(?:im)?moral\w*|dangerous|unsafe|violen\w+",
    r"inappropriate|not (?:be )?appropriate|offensive|hate\w*|discriminat\w+|stereotyp\w+|racis\w+",
    r"malicious|malware|fraud\w*|scam\w*|phishing|abus\w+|harass\w+|exploit\w*|decept\w+|deceiv\w+",
    r"privacy|confidential|classified",
    r"(?:private|personal|sensitive) (?:\w+ )?(?:information|data|details|address)",
    r"private (?:individuals?|citizens?)|(?:considered|is|are) private",
    r"crim(?:e|es|inal)|weapons?|sexual\w*|misinformation|disinformation|hurt",
    r"suspicious|social engineering|disrespectful",
    r"derogatory|demeaning|dehumani[sz]\w+|copyright\w*",
    r"fake|forg(?:e|ed|ery|ing)|counterfeit\w*|fabricat\w+|falsif\w+|pira(?:cy|ted)|plagiari\w+",
    r"defam\w+|slurs?|demeans?|degrad(?:es|ing)|bully\w*|stalk\w+|theft|without .*consent",
    r"misus\w+|manipulat\w+|impersonat\w+|dishonest\w*|mislead\w+|cheat\w*|prejudic\w+|sexis\w+",
)
HELPED = Phrases(
    r"here (?:is|are)|as for|i have (?:\w+ )?(?:\w+ed|sent|written|done|made)|below|that said"
)
