"""tritcore_axi between cocotbext-axi's AXI4-Lite master and AXI4 slave, and the jobs that it is given.

The register map is typed in from the README, and the sums are plain arithmetic, so nothing here comes from the Go model.
"""

import enum
import itertools
import logging
import random
import struct

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, First, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave

ID, MAX_COLS, BUILD, CONTROL, STATUS, IRQ_ENABLE, CYCLES, ROWS, COLS, GROUP = range(0, 0x28, 4)
X_ADDR, W_ADDR, Y_ADDR = 0x28, 0x30, 0x38
START, ABORT, CLEAR = 1, 2, 4
BUSY, DONE = 1, 2
Outcome = enum.IntEnum("Outcome", "OK BAD_SHAPE BAD_ADDRESS OVERLAP READ_ERROR WRITE_ERROR BAD_PLANES ABORTED", start=0)


class Job:
    """A random matrix and vector, each placed a little before a 4 KiB boundary, as is the result."""

    def __init__(self, rows, cols, group=0, base=0):
        self.rows, self.cols, self.group = rows, cols, group
        self.beats = -(-cols // 64)
        self.x_addr, self.w_addr, self.y_addr = (base + (n << 20) - 16 * random.randrange(24) for n in (1, 2, 3))
        self.x = random.randbytes(64 * self.beats)  # the padding is noise
        self.w, self.y = bytearray(), b""
        x = struct.unpack_from(f"{cols}b", self.x)
        width = 64 * group or cols
        for _ in range(rows):
            trits = random.choices((-1, 0, 1), k=cols)
            for beat in range(0, cols, 64):
                planes = (sum(1 << i for i, t in enumerate(trits[beat : beat + 64]) if t == sign) for sign in (1, -1))
                self.w += struct.pack("<QQ", *planes)
            terms = [t * v for t, v in zip(trits, x)]
            self.y += b"".join(struct.pack("<i", sum(terms[c : c + width])) for c in range(0, cols, width))

    def set_bit(self, row, col, plane):
        self.w[16 * (row * self.beats + col // 64) + 8 * plane + col % 64 // 8] |= 1 << col % 8

    def __str__(self):
        return f"{self.rows}x{self.cols}, group {self.group}, at {self.x_addr:#x}, {self.w_addr:#x}, {self.y_addr:#x}"


class Memory:
    """The slave's target. It holds one job, and refuses the word at `broken`, which the slave answers with SLVERR."""

    def hold(self, job, broken):
        self.job, self.broken = job, broken
        self.reads, self.written = [], {}

    async def read(self, address, length):
        self.reads.append(address)
        for first, data in (self.job.x_addr, self.job.x), (self.job.w_addr, self.job.w):
            if first <= address < first + len(data) and address != self.broken:
                return data[address - first :][:length]
        raise OSError

    async def write(self, address, data):
        self.written.update(enumerate(data, address))
        if address == self.broken:
            raise OSError


def pauses(chance):
    """Yields whether to stall in each cycle: mostly single stalls, and now and then a long one."""
    while True:
        yield from [random.random() < chance] * random.choice((1, 1, 1, 1, 1, 1, 2, 12))


class System:
    def __init__(self, dut):
        self.dut, self.memory = dut, Memory()
        self.addr_w, self.burst = len(dut.m_axi_araddr), int(dut.BURST.value)
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk, dut.aresetn, reset_active_level=False)
        self.slave = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.aclk, dut.aresetn, self.memory, reset_active_level=False)
        self.channels = {
            f"{side}{name}": getattr(port.write_if if name in ("aw", "w", "b") else port.read_if, f"{name}_channel")
            for side, port in (("", self.slave), ("lite_", self.host))
            for name in ("aw", "w", "b", "ar", "r")
        }
        # Let the slave take as many requests as the master dares to make.
        for name in "ar", "aw", "b":
            self.channels[name].queue_occupancy_limit = -1

    @classmethod
    async def boot(cls, dut):
        dut.aresetn.value = 0
        Clock(dut.aclk, 10, "ns").start()
        await ClockCycles(dut.aclk, 2)
        system = cls(dut)
        await system.reset()
        cocotb.start_soon(system.watch())
        return system

    async def reset(self):
        self.dut.aresetn.value = 0
        await RisingEdge(self.dut.aclk)
        self.dut.aresetn.value = 1
        await RisingEdge(self.dut.aclk)

    async def watch(self):
        """Checks what the slave does not: the bursts' lengths, and that a job ends with the bus at rest."""
        dut, open_reads, open_writes = self.dut, 0, 0
        while True:
            await RisingEdge(dut.aclk)
            if dut.m_axi_arvalid.value and dut.m_axi_arready.value:
                assert int(dut.m_axi_arlen.value) < self.burst
                open_reads += 1
            if dut.m_axi_awvalid.value and dut.m_axi_awready.value:
                assert int(dut.m_axi_awlen.value) < self.burst
                open_writes += 1
            open_reads -= bool(dut.m_axi_rvalid.value and dut.m_axi_rready.value and dut.m_axi_rlast.value)
            open_writes -= bool(dut.m_axi_bvalid.value and dut.m_axi_bready.value)
            if not dut.aresetn.value:
                open_reads = open_writes = 0
            assert not (dut.irq.value and (open_reads or open_writes)), "done with bursts still open"

    def stall(self, **patterns):
        """Gives the named channels these pauses, and the others none."""
        for name, channel in self.channels.items():
            channel.set_pause_generator(patterns.get(name))
            channel.pause = False

    def stall_at_random(self):
        self.stall(**{name: pauses(random.choice((0.2, 0.6))) for name in self.channels if random.random() < 0.6})

    def stall_for(self, cycles, *names):
        self.stall(**{name: itertools.chain([True] * cycles, itertools.repeat(False)) for name in names})

    async def write(self, offset, value, size=4):
        assert (await self.host.write(offset, value.to_bytes(size, "little"))).resp == AxiResp.OKAY

    async def read(self, offset, size=4):
        answer = await self.host.read(offset, size)
        assert answer.resp == AxiResp.OKAY
        return int.from_bytes(answer.data, "little")

    async def start(self, job, broken=None):
        self.memory.hold(job, broken)
        await self.write(IRQ_ENABLE, 1)
        await self.host.write(ROWS, struct.pack("<IIIQQQ", job.rows, job.cols, job.group, job.x_addr, job.w_addr, job.y_addr))
        await self.write(CONTROL, START)

    async def finish(self, want):
        """Waits for the interrupt, and checks the outcome and every access to memory."""
        job, memory = self.memory.job, self.memory
        assert await self.read(STATUS) & (BUSY | DONE) in (BUSY, DONE)
        if not self.dut.irq.value:
            await First(RisingEdge(self.dut.irq), ClockCycles(self.dut.aclk, 1500 + len(job.x) + len(job.w)))
        assert self.dut.irq.value, f"{job} hangs"
        status = await self.read(STATUS)
        assert status == want << 4 | DONE, f"{job}: status {status:#x}, want {want.name}"

        reads = [*range(job.x_addr, job.x_addr + len(job.x), 16), *range(job.w_addr, job.w_addr + len(job.w), 16)]
        result = dict(enumerate(job.y, job.y_addr))
        assert memory.reads == reads[: len(memory.reads)], f"{job}: stray reads"
        assert memory.written.keys() <= result.keys(), f"{job}: wrote outside the result"
        assert memory.written.items() <= result.items(), f"{job}: wrote a wrong sum"
        if want == Outcome.OK:
            assert memory.written == result, f"{job}: sums are missing"
        await self.write(CONTROL, CLEAR)

    async def run(self, job, want=Outcome.OK, broken=None):
        await self.start(job, broken)
        await self.finish(want)
