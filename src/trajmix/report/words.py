"""Numbers and lists as they stand in a sentence."""

import math
import re
from collections.abc import Hashable, Iterable

_SMALL = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """With a space for each control character, which XML and TeX cannot hold."""
    return _UNPRINTABLE.sub(" ", str(text))


def unquoted(formula: str) -> str:
    """Without the backticks that a formula puts around an awkward name."""
    return formula.replace("`", "")


def class_name(label: Hashable) -> str:
    """Such as "Class 2". The user's own name stays as it is."""
    return f"Class {label}" if re.fullmatch(r"[0-9/]+", str(label)) else str(label)


def classes(count: int) -> str:
    """Such as "one class" or "three classes"."""
    return f"{_SMALL[count] if count < len(_SMALL) else count} {'class' if count == 1 else 'classes'}"


def percent(share: float) -> str:
    """Never rounded to nothing or to all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def decimals(scale: float) -> int:
    """Enough to show a difference of this size to three digits."""
    return min(max(2 - math.floor(math.log10(scale)), 0), 12) if 0 < scale < math.inf else 2


def number(value: float, places: int) -> str:
    return "-" if math.isnan(value) else f"{value:z,.{places}f}" if abs(value) < 1e12 else f"{value:.3g}"


def moment(time: float, span: float) -> str:
    """A time, as exactly as the length of the study calls for."""
    text = f"{time:z.{decimals(span)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def listed(items: Iterable[object], last: str = "and") -> str:
    """Such as "a, b and c"; with semicolons if an item has a comma."""
    *most, final = [str(item) for item in items] or [""]
    if any("," in item for item in (*most, final)) and len(most) > 1:
        return f"{'; '.join(most)}; {last} {final}"
    return f"{', '.join(most)} {last} {final}" if most else final
