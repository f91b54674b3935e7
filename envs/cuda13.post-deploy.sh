#!/usr/bin/env bash
# The rules set WAVEMAKE_SHARE to the checkout that they come from.
python -m pip install --no-deps --editable "$WAVEMAKE_SHARE"
