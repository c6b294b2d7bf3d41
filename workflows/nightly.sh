#!/usr/bin/env bash
# Segments what is new in a growing folder. The arguments are those of `wsiseg run`. In a crontab:
#
#     0 20 * * * PATH=/opt/wsiseg/.venv/bin:$PATH /opt/wsiseg/workflows/nightly.sh /data/slides -o /data/results
#
# A slide that changed in the last MIN_AGE_MINUTES may still be being copied, and waits for the next night.
set -euo pipefail
exec nice wsiseg run --min-age-minutes "${MIN_AGE_MINUTES:-30}" "$@"
