import ctypes
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
held = []
for step in range(1, 9999):
    dist.all_reduce(torch.ones(4))
    if dist.get_rank() == 0:
        print(f"step {step} loss {1 / step:g}", flush=True)
    if step >= 5 and dist.get_rank() == int(os.environ["VICTIM"]):
        Path("struck").touch()
        match os.environ["FAULT"]:
            case "crash":
                ctypes.string_at(0)
            case "exception":
                torch.ones(2, 3) @ torch.ones(2, 3)
            case "memory":
                held.append(b"x" * (100 << 20))
            case "deadlock":
                dist.recv(torch.ones(1))
    time.sleep(0.3)
