"""exchange.py: threads of an mpi4py program pass objects and buffers round a ring."""

import random
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

SIZES = (0, 10, 1000, 5000, 70000, 1 << 20)
THREADS = 3


def payload(rank: int, thread: int, size: int) -> bytes:
    return random.Random(f"{rank} {thread} {size}").randbytes(size)


def require(holds: bool, what: str) -> None:
    if not holds:
        print(f"rank {MPI.COMM_WORLD.rank}: wrong {what}", flush=True)
        MPI.COMM_WORLD.Abort(1)


def exchange(thread: int, comm: MPI.Intracomm) -> None:
    ahead, behind = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    for size in SIZES:
        mine, theirs = payload(comm.rank, thread, size), payload(behind, thread, size)

        # An object's size is not known beforehand, so mpi4py makes a matched probe.
        request = comm.isend({"data": mine}, ahead)
        require(comm.recv(source=behind) == {"data": theirs}, f"object of {size} bytes")
        request.wait()

        buffer = bytearray(size)
        comm.Sendrecv(mine, ahead, recvbuf=buffer, source=behind)
        require(buffer == theirs, f"buffer of {size} bytes")
    require(comm.allgather(comm.rank) == list(range(comm.size)), "list of ranks")


def main() -> None:
    world = MPI.COMM_WORLD
    require(MPI.Query_thread() == MPI.THREAD_MULTIPLE, "thread level")
    # Threads must not race to the first contact with a rank: see ripstop(1).
    world.alltoall([None] * world.size)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(exchange, range(THREADS), [world.Dup() for _ in range(THREADS)]))
    world.Barrier()
    if world.rank == 0:
        print(f"all passed on {world.size} ranks")


main()
