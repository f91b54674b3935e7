"""Bits that say why data is missing. They have European XFEL's numbers; 0 is good."""

NO_DARK_DATA = 1 << 3
VALUE_IS_NAN = 1 << 11
