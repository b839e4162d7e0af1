title: A last batch of one sample is squeezed away (rebuilt from the report)
source: https://github.com/vqdang/hover_net/pull/109
command: python last_batch_one.py {n} {batch} 3
matrix: {batch: [16, 50]}
search: {n: 2..2000}
