#!/usr/bin/env bash
# Links in the wavemake that Snakemake itself runs, from a checkout or a wheel alike. The rules set both variables.
set -euo pipefail
site=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
ln -sfn "$WAVEMAKE_PACKAGE" "$WAVEMAKE_METADATA" "$site/"
printf '#!/usr/bin/env python\nfrom wavemake.core.cli import console\n\nconsole()\n' > "$CONDA_PREFIX/bin/wavemake"
chmod +x "$CONDA_PREFIX/bin/wavemake"
