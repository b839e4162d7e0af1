"""Logs written around real tools' messages. The expected outcomes are model-labelled."""

import pytest

from breakline.model.records import End, RankExit
from breakline.study.schema import Patterns
from breakline.trial.judge.diagnosis import diagnose
from breakline.trial.watch.output import RANK_EXIT, Output

TRACEBACK = 'Traceback (most recent call last):\n  File "run.py", line 3, in <module>\n'
CANCELLED = "slurmstepd: error: *** STEP 12.0 ON c1 CANCELLED AT 2026-01-02T03:04:05"
UNREAD_REQUEST = "slurmstepd-c1: error: mpi/pmi2: invalid client request"
CASES = [
    ("oom", 1, TRACEBACK + "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB"),
    ("oom", 1, TRACEBACK + "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 8GiB"),
    ("oom", 1, TRACEBACK + "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array"),
    ("oom", 1, "pyopencl._cl.MemoryError: clEnqueueNDRangeKernel failed: MEM_OBJECT_ALLOCATION_FAILURE"),
    ("oom", 1, f"slurmstepd: error: Detected 2 oom-kill event(s) in StepId=12.0\n{CANCELLED} ***"),
    ("oom", 137, f"slurmstepd: error: StepId=12.0 exceeded memory limit (9 > 5), being killed\n{CANCELLED} ***"),
    ("oom", 134, "  what():  std::bad_alloc\n[c1:7] Signal: Aborted (6)"),
    ("oom", 174, "forrtl: severe (41): insufficient virtual memory"),
    ("oom", 1, "c1:7:7 [0] include/alloc.h:102 NCCL WARN Cuda failure 'out of memory'"),
    ("crash", 1, TRACEBACK + "RuntimeError: CUDA error: an illegal memory access was encountered"),
    ("crash", -6, "Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7f. Reason: Page not present"),
    ("crash", 1, "NVRM: Xid (PCI:0000:3b:00): 13, pid=7, Graphics SM Warp Exception"),
    ("crash", 143, f"srun: error: c1: task 2: Segmentation fault\n{CANCELLED} ***\nsrun: error: c1: task 0: Terminated"),
    ("crash", 11, "YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Segmentation fault (signal 11)"),
    ("crash", -8, ""),
    ("crash", -6, "a.out: a.c:4: main: Assertion `n < 8' failed."),
    ("crash", 139, "c1:7:7 [0] NCCL INFO NET/Plugin : libnccl-net.so: cannot open shared object file"),
    ("crash", 139, "bash: line 1: nvidia-smi: command not found\nstarting"),
    ("hang", -6, "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3)\nAborted"),
    ("timeout", 143, f"{CANCELLED} DUE TO TIME LIMIT ***"),
    ("error", 143, f"bad input\nsrun: error: c1: task 1: Exited with exit code 2\n{CANCELLED} ***"),
    ("error", 1, "2026-01-02 03:04:05.6: I tensorflow/x.cc:1] CUDA_ERROR_OUT_OF_MEMORY: out of memory\nValueError: n"),
    ("error", 1, TRACEBACK + "    raise MemoryError if big else KeyError(n)\nKeyError: 4"),
    ("error", 1, TRACEBACK + "FileNotFoundError: [Errno 2] No such file or directory: 'part-65536'"),
    ("error", 1, TRACEBACK + "OSError: [Errno 24] Too many open files"),
    ("error", 1, "mpi4py.MPI.Exception: MPI_ERR_ARG: invalid argument of some other kind"),
    ("error", 1, "HDF5-DIAG: Error detected in HDF5 (1.14.6):\n  #000: H5D.c line 9 in H5Dcreate2(): unable"),
    ("error", 1, "RuntimeError: CUDA error: too many resources requested for launch"),
    ("error", 1, "libibverbs: Warning: no driver 'x.so': cannot open shared object file\nFatal error in PMPI_Alltoallv: Invalid count"),
    ("crash", 139, "E tensorflow/cuda_driver.cc:2] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device"),
    ("error", 1, TRACEBACK + "    with pytest.raises(MemoryError):\nValueError: n"),
    ("error", 151, "forrtl: severe (151): allocatable array is already allocated"),
    ("error", 77, "an ordinary failure"),
    ("infrastructure", 1, "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\nunspecified launch failure"),
    ("infrastructure", 1, "CUDA error: CUDA driver version is insufficient for CUDA runtime version"),
    ("infrastructure", 143, f"{CANCELLED} DUE TO PREEMPTION ***"),
    ("infrastructure", 143, f"{CANCELLED} ***\nsrun: error: c1: tasks 0-3: Terminated"),
    ("infrastructure", 1, "srun: error: Unable to create step for job 12: Memory required by task is not available"),
    ("infrastructure", 137, "[2026-01-02T03:04:05.006] error: *** STEP 12.0 ON c1 CANCELLED AT 2026-01-02T03:04:05 DUE to SIGNAL Killed ***"),
    ("oom", 1, "[2026-01-02T03:04:05.006] error: Detected 1 oom_kill event in StepId=12.0"),
    ("infrastructure", 1, "srun: error: cli_filter plugin terminated with error"),
    ("infrastructure", 1, "srun: error: task 0 launch failed: Error configuring interconnect"),
    ("infrastructure", 137, f"HDF5-DIAG: Error detected in HDF5\ngoing on\n{CANCELLED} ***"),
    ("infrastructure", 255, f"{CANCELLED} ***\nsrun: error: c1: task 0: Exited with exit code 7"),
    ("crash", 137, f"srun: error: c2: task 1: Killed\n{CANCELLED} ***"),
    ("error", 137, f"{CANCELLED} ***\nAbort(3) on node 1: application called MPI_Abort(MPI_COMM_WORLD, 3)"),
    ("error", 1, "srun: error: ioctl(TIOCGWINSZ): Inappropriate ioctl for device\nAssertionError: wrong"),
    ("infrastructure", 0, f"srun: Job step aborted\n{CANCELLED} ***"),
    ("error", 0, f"application called MPI_Abort(MPI_COMM_WORLD, 3)\nsrun: Job step aborted\n{CANCELLED} ***"),
    ("infrastructure", 1, "There are not enough slots available in the system to satisfy the 8"),
    ("infrastructure", 15, f"{UNREAD_REQUEST}\nUCX  ERROR failed to unpack address\nAbort(2) on node 0: Fatal error in internal_Init_thread: Other MPI error"),
    ("error", 1, f"{UNREAD_REQUEST}\nstep 1\nERROR: too many atoms"),
    ("infrastructure", 1, "ORTE has lost communication with a remote daemon."),
    ("infrastructure", 127, "./app: error while loading shared libraries: libhdf5.so.310: cannot open shared object file"),
    ("infrastructure", 1, TRACEBACK + "ModuleNotFoundError: No module named 'h5py'"),
    ("infrastructure", 1, "./app: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by ./app)"),
    ("infrastructure", 1, 'Lmod has detected the following error: The following module(s) are unknown: "cuda/99"'),
    ("infrastructure", 1, TRACEBACK + "OSError: [Errno 122] Disk quota exceeded"),
    ("infrastructure", 1, TRACEBACK + "RuntimeError: Unknown backend: 'gpu' requested, but no platforms that are instances of gpu are present"),
    ("infrastructure", 1, TRACEBACK + "numba.cuda.cudadrv.error.CudaSupportError: Error at driver init:"),
    ("infrastructure", 1, "Cannot run short-ranged nonbonded interactions on a GPU because no GPU is\ndetected."),
    ("infrastructure", 1, "error: no CUDA devices found"),
    ("infrastructure", 134, "Warning! ***HDF5 library version mismatched error***\nBye...\nAborted (core dumped)"),
    ("error", 1, "No GPU found, falling back to CPU\n" + TRACEBACK + "AssertionError: mismatch"),
    ("error", 1, "No GPU detected\n" + TRACEBACK + "AssertionError: mismatch"),
    ("error", 1, "W bfc_allocator.cc:296] Allocator (GPU_0_bfc) ran out of memory. The caller indicates that this is not a failure\nAssertionError"),
    ("infrastructure", 134, "[c1:31:0:31] ib_mlx5_log.c:139  Transport retry count exceeded on mlx5_0:1/IB\n[c1:31] Signal: Aborted (6)"),
    ("crash", 139, "[c2:77] Signal: Segmentation fault (11)\n[c1:31:0:31] ib_mlx5_log.c:139  Transport retry count exceeded on mlx5_0:1/IB"),
    ("error", 1, "ValueError: bad shape\nc1:7:9 [0] NCCL WARN NET/IB : Got completion from peer c2<1> with error 12, opcode 2"),
    ("infrastructure", 134, "c1:7:9 [0] NCCL WARN NET/IB : Got completion from peer c2<1> with error 12, opcode 2\n[Rank 4] Watchdog caught collective operation timeout"),
    ("hang", 134, "[Rank 4] Watchdog caught collective operation timeout\nc1:7:9 [0] NCCL WARN NET/IB : Got completion from peer c2<1> with error 12, opcode 2"),
    ("infrastructure", 1, "torch.distributed.DistBackendError: NCCL error in: x.cpp:9, remote process exited\nLast error:\nNET/IB: Got completion from peer c2<1> with status=12 opcode=0"),
    ("infrastructure", 1, "c1:7:9 [0] NCCL WARN NET/IB : mlx5_0:1 Got async error event: port error"),
    ("infrastructure", 1, "c1:7:9 [0] NCCL WARN NET/IB : mlx5_0:1 async fatal event: local catastrophic error"),
    ("error", 1, "c1:7:9 [0] NCCL WARN NET/IB : mlx5_0:1 async fatal event on QP (0x1): local access violation work queue error"),
    ("infrastructure", 134, "[c1:7] pml_ucx.c:911  Error: ucx send failed: Endpoint timeout\n[c1:7] Signal: Aborted (6)"),
    ("infrastructure", 255, "MPICH ERROR [Rank 8] - Abort(1) (rank 8 in comm 0): Fatal error in PMPI_Waitall: Other MPI error\nOFI poll failed (ofi_events.c:9:Input/output error - UNDELIVERABLE)"),
    ("error", 255, "Fatal error in PMPI_Waitall: Other MPI error\nOFI poll failed (ofi_events.c:9:Input/output error - PTLTE_NOT_FOUND)"),
    ("infrastructure", 143, "Fatal error in PMPI_Init_thread: Other MPI error\nOFI addrinfo() failed (ofi_init.h:9:No data available)"),
    ("infrastructure", 255, "[mpiexec@c1] check_exit_codes (x.c:1): unable to run bstrap_proxy on c2 (pid 9, exit code 256)"),
    ("infrastructure", 1, "A process or daemon was unable to complete a TCP connection\nto another process:"),
    ("infrastructure", 1, "c1.9PSM2 can't open hfi unit: -1 (err=23)"),
    ("infrastructure", 1, "c1:7:9 [7] NCCL WARN Call to ibv_create_cq failed with error Cannot allocate memory"),
    ("infrastructure", 134, "  what():  cudaGetDeviceCount( & n ) error( cudaErrorUnknown): unknown error\n[c1:7] Signal: Aborted (6)"),
    ("infrastructure", 1, "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 805: MPS client failed to connect to the MPS control daemon"),
    ("infrastructure", 1, "RuntimeError: HIP error: invalid device function"),
    ("infrastructure", 1, "torch.distributed.DistNetworkError: The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use)."),
    ("oom", 1, "RuntimeError: unable to write to file </torch_31_95_66>: No space left on device (28)"),
    ("oom", 1, "RuntimeError: DataLoader worker (pid 9) is killed by signal: Bus error. It is possible that dataloader's workers are out of shared memory."),
    ("oom", 1, "[10:13:34][jax._src.xla_bridge][INFO] - Unable to initialize backend 'rocm': NOT_FOUND\nXlaRuntimeError: RESOURCE_EXHAUSTED: requested 4194304"),
    ("crash", 139, "2026-01-02 INFO jax: Unable to initialize backend 'tpu': libtpu.so: cannot open shared object file"),
    ("crash", 139, "Unable to initialize backend 'rocm': module 'jaxlib.xla_extension' has no attribute 'GpuAllocatorConfig'"),
    ("infrastructure", 1, "RuntimeError: Unable to initialize backend 'cuda': FAILED_PRECONDITION: No visible GPU devices."),
    ("infrastructure", 1, "OSError: Unable to open file (unable to lock file, errno = 37, error message = 'No locks available')"),
    ("infrastructure", 1, "OSError: Unable to create file (unable to lock file, errno = 524, error message = 'Unknown error 524')"),
    ("error", 1, "BlockingIOError: Unable to open file (unable to lock file, errno = 11, error message = 'Resource temporarily unavailable')"),
    ("infrastructure", 1, "File locking failed in ADIOI_Set_lock(fd 12,cmd F_SETLKW/7,type F_WRLCK/1,whence 0) with return value FFFFFFFF"),
    ("infrastructure", 1, "FATAL from PE   552: Input/output error"),
    ("infrastructure", 1, "cat: /gpfs/in.dat: Remote I/O error"),
    ("infrastructure", 1, "License checkout failed.\nLicense Manager Error -15"),
    ("infrastructure", 1, "FlexNet Licensing error:-4,132"),
    ("infrastructure", 1, "Cannot connect to license server system."),
    ("error", 1, "Licensed under the MIT License\nValueError: n"),
    ("error", 1, "ImportError: cannot import name 'f' from 'mylib' (mylib/__init__.py)"),
    ("error", 1, "ModuleNotFoundError: No module named 'mylib.moved'"),
    ("crash", 71, "forrtl: severe (71): integer divide by zero"),
    ("oom", 1, "[Errno 101] Network is unreachable, for a model\nRetrying in 1s\nCUDA out of memory"),
    ("crash", 139, "[W socket.cpp:436] [c10d] The server socket cannot bind (errno: 98 - Address already in use)."),
    ("oom", 1, "c1:7:9 [0] NCCL WARN NET/IB : Got async event : port error\n" + "step 1\n" * 60 + "CUDA out of memory"),
    ("oom", 1, "CUDA out of memory\n" + "what it had buffered\n" * 60),
    ("infrastructure", 139, "srun: error: Node failure on c2\n" + "step 1\n" * 60),
    ("crash", 139, "Tip: if you run out of memory, lower --batch\n" + "step 1\n" * 60),
    ("error", 1, "[rank1]: ValueError: n\nc1:7:9 [0] NCCL WARN NET/IB : Got completion from peer c2<1> with error 12"),
    ("infrastructure", 1, "torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection has failed."),
    ("oom", 1, "c1:7:7 [0] NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9637892 bytes"),
    ("error", 255, "Fatal error in PMPI_Isend: Other MPI error\nOFI tagged send failed (ofi_send.h:9:No space left on device)"),
    ("infrastructure", 255, "MPIDI_CRAY_init: GPU_SUPPORT_ENABLED is requested, but GTL library is not linked"),
    ("oom", 127, "0: ALLOCATE: 80000000000 bytes requested; not enough memory"),
    ("oom", 134, "lib-4205 : UNRECOVERABLE library error"),
    ("crash", 1, "call to cuStreamSynchronize returned error 700: Illegal address during kernel execution"),
    ("oom", 134, "Native API returns: 39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)"),
    ("error", 152, "forrtl: severe (408): fort: (2): Subscript #1 of the array A has value 9"),
    ("pass", 0, "Segmentation fault handler installed\nCUDA_ERROR_OUT_OF_MEMORY, trying less\nNo space left on device"),
]  # fmt: skip


def outcome_of(status, log, patterns=None, **evidence):
    end = End(exit=status, limits={"time": 9}, peak_memory=1, **evidence)
    return diagnose(end, log, Patterns.model_validate(patterns or {}))


@pytest.mark.parametrize(("expected", "status", "log"), CASES)
def test_known_messages(expected, status, log):
    assert outcome_of(status, log).outcome == expected


def test_the_cause_points_at_its_line_and_the_first_rank():
    log = "srun: error: c1: task 0: Killed\nsrun: error: c2: task 5: Bus error\nsrun: error: c3: task 9: Terminated"
    outcome = outcome_of(137, log)
    assert (outcome.outcome, outcome.line, outcome.rank) == ("crash", 2, 5)


@pytest.mark.parametrize("line", ["Error tolerance: 1e-6", "Error norm = 0.003", "error: 2.5e-3"])
def test_a_numerical_error_is_no_complaint(line):
    assert outcome_of(1, f"{line}\nstep 4\nthe mesh is too large").cause.endswith("the mesh is too large")


def test_sigkill_is_memory_only_with_the_kernels_word_for_it():
    assert outcome_of(-9, "").outcome == "crash"
    assert outcome_of(-9, "", kernel_oom=True).outcome == "oom"


def test_a_studys_patterns_come_first_and_may_demand_a_line():
    assert outcome_of(1, "No space left on device", {"error": "No space"}).outcome == "error"
    assert outcome_of(0, "", {"pass": "^done"}).outcome == "error"
    assert outcome_of(0, "done", {"pass": "^done"}).outcome == "pass"


def test_no_pattern_makes_a_cancelled_step_the_bug():
    assert outcome_of(137, f"{CANCELLED} ***", {"error": "error"}).outcome == "infrastructure"


def test_a_rank_that_fails_after_its_step_was_cancelled_is_not_blamed():
    ended = {"first_failure": RankExit(0, "c1", 143), "ranks_started": 2}
    found = [
        outcome_of(143, f"{CANCELLED} ***", cancelled_first=first, **ended).outcome for first in (True, False)
    ]
    assert found == ["infrastructure", "crash"]


@pytest.mark.parametrize("log", [f"{CANCELLED} ***\nsrun: error: c2: task 1: Killed", ""])
def test_a_step_ended_from_outside_after_one_rank_had_finished(log):
    assert outcome_of(137, log, ranks_started=2, left_early=(0,)).outcome == "infrastructure"


def test_a_jobs_own_memory_is_no_threshold():
    log, patterns = "slurmstepd: error: Detected 1 oom_kill event", Patterns()
    found = [
        diagnose(End(exit=1, limits=limits), log, patterns, in_job=True) for limits in ({}, {"memory": 2**30})
    ]
    assert [each.outcome for each in found] == ["infrastructure", "oom"]


def test_a_watchdog_that_ran_out_during_a_suspension_is_no_hang():
    log = "Watchdog caught collective operation timeout"
    assert [outcome_of(1, log, suspended=seconds).outcome for seconds in (0, 700)] == [
        "hang",
        "infrastructure",
    ]


def test_a_hang_after_a_lost_node_is_not_the_bug():
    assert outcome_of(None, "srun: error: Node failure on c2", ended="time").outcome == "infrastructure"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("WARNING: Open MPI failed to TCP connect to a peer MPI process.", "infrastructure"),
        ("c1:7:9 [0] NCCL WARN NET/IB : Got async event : port error", "infrastructure"),
        (
            "[14:47][jax][INFO] - Unable to initialize backend 'tpu': libtpu.so: cannot open shared object file",
            "timeout",
        ),
    ],
)
def test_what_came_before_a_trial_ran_out_of_time(line, expected):
    assert outcome_of(None, line, ended="time").outcome == expected


def test_open_mpi_4_names_the_rank_with_the_error_and_its_kind():
    log = """[c1:7] *** An error occurred in MPI_Bcast
        [c1:7] *** reported by process [3141592,1]
        [c1:7] *** MPI_ERR_TRUNCATE: message truncated"""
    found = outcome_of(15, log, first_failure=RankExit(0, "c1", 143), ranks_started=2)
    assert (found.outcome, found.rank, "MPI_ERR_TRUNCATE" in found.cause) == ("error", 1, True)
    lost = "[c1:5] [[9,0],0] ORTE_ERROR_LOG: Data unpack had inadequate space in file util/show_help.c at line 507"
    found = outcome_of(15, lost, first_failure=RankExit(0, "c1", 143), ranks_started=2)
    assert (found.outcome, found.rank) == ("error", None)


@pytest.mark.parametrize(("statuses", "named"), [((14, 139), 1), ((1, 134), 0), ((134, 139), 0), ((0, 1), 1)])
def test_a_rank_that_faults_is_named_though_a_peer_reports_first(statuses, named):
    output = Output(keep=[], progress=None, gauges={})
    for rank, status in enumerate(statuses):
        output.feed(f"{RANK_EXIT} {rank} n1 {status}\n".encode())
    assert output.first_failure.rank == named
