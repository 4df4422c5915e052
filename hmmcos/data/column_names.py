"""What the name of a column says of it. A new model takes none of these for a channel unasked."""

import re
from collections.abc import Iterable, Sequence

CHROMOSOME = ("chrom", "#chrom", "chr", "#chr", "chromosome", "seqnames")
START, END, BASE = ("start", "chromstart"), ("end", "chromend"), ("pos", "position")
TIME = "t|step|time|timestamp|date|datetime|year|quarter|month|week|day|hour|minute|second|wave|visit|frame|period"
_SUBJECT = "subject|subj|participant|patient|person|individual|respondent|user|customer|household|animal|session|trial"

DATE = re.compile(r"(\d{4}-\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)\b.*|\d{4}-\d\d-\d\dT.*")
WHERE_OR_WHEN = re.compile(
    rf"|unnamed: \d+|__index_level_\d+__|index|row|bin|lat|lon|latitude|longitude|{TIME}|(time|date)[ _(].*|"
    + "|".join([*CHROMOSOME, *START, *END, *BASE]),
    re.IGNORECASE,
)
WHO = re.compile(
    rf"(?i:({_SUBJECT}|seq|sent|sentence|name)([ _.]?(id|no|nr|number))?|(.*[ _.]|case|sample|run|track|[psu])?id)"
    r"|.*[a-z]I[dD]"
)


def observed_columns(names: Sequence[str], roles: Iterable[str | None]) -> list[int]:
    """`symbol`, or else every column that has no role and does not say who, where or when."""
    folded = [name.casefold() for name in names]
    if "symbol" in folded:
        return [folded.index("symbol")]
    others = {name.casefold() for name in (*roles, "state", "sequence") if name}
    if {"position", "state", "probability"} <= set(folded):  # what `decode --steps` adds
        others |= {"probability", *(name for name in folded if name.startswith("p_"))}
    return [
        c
        for c, name in enumerate(names)
        if not (folded[c] in others or WHERE_OR_WHEN.fullmatch(name) or WHO.fullmatch(name))
    ]
