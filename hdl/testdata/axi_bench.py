"""Tests of tritcore_axi against cocotbext-axi, in Icarus. Run it in a folder that holds the RTL:

    python axi_bench.py TEST_PATTERN [PARAMETER=VALUE ...]

The exit status is 0 if the tests pass, and 3 if one fails.
"""

import glob
import random
import sys

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotb_tools.runner import get_results, get_runner

from axi_system import ABORT, BUILD, BUSY, CLEAR, CONTROL, CYCLES, DONE, ID, IRQ_ENABLE, MAX_COLS, ROWS, START, STATUS, Y_ADDR
from axi_system import Job, Outcome, System

test = cocotb.test(timeout_time=500, timeout_unit="us")


@test
async def registers(dut):
    s = await System.boot(dut)
    s.stall_at_random()
    assert await s.read(CONTROL, 52) == 0
    await s.write(ID, random.getrandbits(96), 12)
    assert await s.read(ID) == int.from_bytes(b"TRI1", "big")
    assert await s.read(MAX_COLS) == -(-int(dut.MAX_COLS.value) // 64) * 64
    assert await s.read(BUILD) == s.burst << 16 | s.addr_w

    job = bytearray(36)
    for _ in range(16):  # unaligned, so that the strobes matter
        at = random.randrange(36)
        data = random.randbytes(random.randint(1, min(7, 36 - at)))
        job[at : at + len(data)] = data
        await s.host.write(ROWS + at, data)
    assert (await s.host.read(ROWS, 36)).data == job


@test
async def interrupt_and_cycles(dut):
    s = await System.boot(dut)
    await s.start(Job(40, 128))
    cycles = 0
    while not dut.irq.value:
        await RisingEdge(dut.aclk)
        cycles += 1
    for enable in 0, 1:
        await s.write(IRQ_ENABLE, enable)
        assert await s.read(STATUS) == DONE and dut.irq.value == enable
    assert cycles - 3 <= await s.read(CYCLES) <= cycles
    await s.write(CONTROL, CLEAR)
    assert await s.read(STATUS) == 0 and not dut.irq.value


@test
async def busy_ignores_the_next_job(dut):
    s = await System.boot(dut)
    s.stall_for(150, "r")
    await s.start(Job(9, 70))
    await s.write(Y_ADDR, 0x40)
    await s.write(ROWS, 1)
    await s.write(CONTROL, START)
    assert await s.read(STATUS) == BUSY
    await s.finish(Outcome.OK)


@test
async def random_jobs(dut):
    s = await System.boot(dut)
    widest = await s.read(MAX_COLS)
    shapes = [(1, 1, 0), (70, 64, 0), (7, 320, 2), (2, widest, 0), (3, 129, 1), (5, 128, 1 << 20 | 1)]
    shapes += [(random.randint(1, 24), random.randint(1, 320), random.randrange(6)) for _ in range(8)]
    for rows, cols, group in shapes:
        s.stall_at_random()
        await s.run(Job(rows, cols, group, base=random.getrandbits(s.addr_w - 24) << 24))


@test
async def ends_of_the_address_space(dut):
    s = await System.boot(dut)
    for name in "xwy":
        job = Job(8, 128, group=1)
        for address in 0, (1 << s.addr_w) - len(getattr(job, name)):
            setattr(job, f"{name}_addr", address)
            await s.run(job)
    for offset in -len(job.y), len(job.w):  # flush against the matrix
        job.y_addr = job.w_addr + offset
        await s.run(job)


@test
async def impossible_jobs(dut):
    s = await System.boot(dut)
    top, widest = 1 << s.addr_w, await s.read(MAX_COLS)
    # The vector has 128 bytes, the matrix 256 and the result 64.
    refused = {
        Outcome.BAD_SHAPE: [{"rows": 0}, {"rows": 1 << 24}, {"cols": 0}, {"cols": widest + 1}, {"cols": 1 << 31 | 64}],
        Outcome.BAD_ADDRESS: [{"x_addr": 8}, {"w_addr": 1}, {"y_addr": 4}, {"x_addr": top - 112}, {"w_addr": top - 240}, {"y_addr": top - 48}]
        + [{"y_addr": top}] * (s.addr_w < 64),
        Outcome.OVERLAP: [{"w_addr": 4096, "y_addr": 4096 - 48}, {"w_addr": 4096, "y_addr": 4096 + 240}],
    }
    for outcome, changes in refused.items():
        for change in changes:
            job = Job(8, 128, group=1)
            vars(job).update(change)
            await s.run(job, outcome)
            assert not s.memory.reads and not s.memory.written
    await s.run(Job(3, 100))


@test
async def bus_errors(dut):
    s = await System.boot(dut)
    for name, outcome in ("x", Outcome.READ_ERROR), ("w", Outcome.READ_ERROR), ("y", Outcome.WRITE_ERROR):
        for place in 0, random.random(), 0.999:
            job = Job(30, 192, group=1)
            s.stall_at_random()
            await s.run(job, outcome, broken=getattr(job, f"{name}_addr") + int(place * len(getattr(job, name))) // 16 * 16)
        await s.run(Job(3, 100))


@test
async def invalid_planes(dut):
    s = await System.boot(dut)
    for row, col, planes in (0, 0, (0, 1)), (19, 99, (0, 1)), (7, 100, (0,)), (19, 127, (1,)):
        job = Job(20, 100)
        for plane in planes:
            job.set_bit(row, col, plane)
        s.stall_at_random()
        await s.run(job, Outcome.BAD_PLANES)
    await s.run(Job(3, 100))


@test
async def abort_and_reset(dut):
    s = await System.boot(dut)
    job = Job(150, 128, group=1)
    for wait in 0, 9, 60, 170:
        s.stall_at_random()
        await s.start(job)
        await ClockCycles(dut.aclk, wait)
        await s.write(CONTROL, ABORT)
        await s.finish(Outcome.ABORTED)
        await s.start(job)
        await ClockCycles(dut.aclk, wait)
        await s.reset()
        assert await s.read(STATUS) == 0
    await s.run(Job(3, 100))


@test
async def stalled_writes(dut):
    """More sums come than the queue holds."""
    s = await System.boot(dut)
    sums = 5 * int(dut.READ_AHEAD.value)
    for channel in "aw", "b":
        s.stall_for(sums + 100, channel)
        await s.run(Job(sums, 1))


@test
async def address_waits_for_data(dut):
    """AXI lets a slave wait for WVALID before it raises AWREADY."""
    s = await System.boot(dut)
    s.stall(aw=iter(lambda: not dut.m_axi_wvalid.value, None), w=iter(lambda: bool(dut.m_axi_awvalid.value), None))
    await s.run(Job(100, 64))


if __name__ == "__main__":
    icarus = get_runner("icarus")
    parameters = dict(argument.split("=") for argument in sys.argv[2:])
    icarus.build(sources=glob.glob("tritcore*.sv"), hdl_toplevel="tritcore_axi", parameters=parameters, timescale=("1ns", "1ns"), always=True)
    tests, failures = get_results(icarus.test("axi_bench", "tritcore_axi", test_filter=sys.argv[1], seed=1))
    sys.exit(3 if failures else 0 if tests else "no test ran")
