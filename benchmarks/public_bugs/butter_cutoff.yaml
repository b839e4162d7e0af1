title: A filter that is unstable near both ends of its band
source: https://github.com/scipy/scipy/issues/9197
command: python butter_cutoff.py {cutoff} 5
search: {cutoff: 0..30000}
patterns: {wrong: MISMATCH, skipped: critical frequencies}
