"""Files that an edit or a transfer has damaged."""

from hypothesis import strategies as st

_JUNK = st.sampled_from([*"0123456789+-.,;/=#%\"' \t\nxe\0", "e308", "e-320", "nan", "inf", "9" * 30, "²", "P,cr"])


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + "".join(draw(st.lists(_JUNK, max_size=3))) + text[start + draw(st.integers(0, 6)) :]
    return text
