// A stand-in for a board: the Verilated tritcore_axi, a processor's port to its
// registers, and a memory at address 0. board_test.go sends it requests on
// standard input and reads the answers, all in little-endian binary. The clock
// runs only during a register access or a wait.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

#include "Vtritcore_axi.h"
#include "verilated.h"

enum Kind : uint64_t { READ_REGISTER, WRITE_REGISTER, READ_MEMORY, WRITE_MEMORY, WAIT, CONFIGURE };

struct Request {
  uint64_t kind, a, b;
};

struct Burst {
  uint64_t address;
  unsigned words;  // still to transfer
  uint64_t due;    // the first cycle in which it may be answered
  bool failed;
};

class Board {
 public:
  std::vector<uint8_t> memory;
  uint64_t latency = 1;        // from a read's address to its first word, and from a write's last word to its response
  bool one_at_a_time = false;  // a single port: no burst is taken while another's data is unfinished

  explicit Board(size_t size) : memory(size) {
    top.s_axil_awvalid = top.s_axil_wvalid = top.s_axil_arvalid = 0;
    top.m_axi_rvalid = top.m_axi_bvalid = 0;
    top.s_axil_bready = top.s_axil_rready = 1;
    top.s_axil_wstrb = 0xf;
    top.aresetn = 0;
    clock();
    top.aresetn = 1;
  }

  uint32_t read_register(uint64_t offset) {
    top.s_axil_araddr = offset;
    top.s_axil_arvalid = 1;
    until_after(top.s_axil_arready);
    top.s_axil_arvalid = 0;
    while (!top.s_axil_rvalid) cycle();
    uint32_t value = top.s_axil_rdata;
    cycle();
    return value;
  }

  void write_register(uint64_t offset, uint32_t value) {
    top.s_axil_awaddr = offset;
    top.s_axil_wdata = value;
    top.s_axil_awvalid = top.s_axil_wvalid = 1;
    until_after(top.s_axil_awready);  // the design takes both together
    top.s_axil_awvalid = top.s_axil_wvalid = 0;
    until_after(top.s_axil_bvalid);
  }

  bool wait_for_irq(uint64_t most_cycles) {
    for (; most_cycles > 0 && !top.irq; most_cycles--) cycle();
    return top.irq;
  }

 private:
  static constexpr unsigned WORD = 16, OKAY = 0, DECERR = 3;

  Vtritcore_axi top;
  uint64_t now = 0;
  std::deque<Burst> reads, writes, responses;

  void clock() {
    top.aclk = 0;
    top.eval();
    top.aclk = 1;
    top.eval();
    now++;
  }

  void until_after(const uint8_t& signal) {
    while (!signal) cycle();
    cycle();
  }

  bool mapped(uint64_t address) const { return address + WORD <= memory.size(); }

  // No output depends on an input, so the outputs already show what this edge transfers.
  void cycle() {
    bool open = !one_at_a_time || (reads.empty() && writes.empty());
    top.m_axi_arready = open;
    top.m_axi_awready = open && !(one_at_a_time && top.m_axi_arvalid);
    serve_reads();
    serve_writes();
    clock();
  }

  void serve_reads() {
    top.m_axi_rvalid = !reads.empty() && reads.front().due <= now;
    if (top.m_axi_rvalid) {
      Burst& burst = reads.front();
      top.m_axi_rlast = burst.words == 1;
      top.m_axi_rresp = mapped(burst.address) ? OKAY : DECERR;
      if (mapped(burst.address)) memcpy(top.m_axi_rdata.data(), &memory[burst.address], WORD);
      if (top.m_axi_rready) {
        burst.address += WORD;
        if (--burst.words == 0) reads.pop_front();
      }
    }
    if (top.m_axi_arvalid && top.m_axi_arready) reads.push_back({top.m_axi_araddr, top.m_axi_arlen + 1u, now + latency, false});
  }

  void serve_writes() {
    top.m_axi_bvalid = !responses.empty() && responses.front().due <= now;
    if (top.m_axi_bvalid) {
      top.m_axi_bresp = responses.front().failed ? DECERR : OKAY;
      if (top.m_axi_bready) responses.pop_front();
    }
    top.m_axi_wready = !writes.empty();
    if (top.m_axi_wvalid && top.m_axi_wready) {
      Burst& burst = writes.front();
      auto bytes = reinterpret_cast<const uint8_t*>(top.m_axi_wdata.data());
      burst.failed |= !mapped(burst.address);
      for (unsigned i = 0; i < WORD && !burst.failed; i++) {
        if (top.m_axi_wstrb >> i & 1) memory[burst.address + i] = bytes[i];
      }
      burst.address += WORD;
      burst.due = now + latency;
      if (--burst.words == 0) {
        responses.push_back(burst);
        writes.pop_front();
      }
    }
    if (top.m_axi_awvalid && top.m_axi_awready) writes.push_back({top.m_axi_awaddr, top.m_axi_awlen + 1u, 0, false});
  }
};

static void answer(uint32_t value) { fwrite(&value, sizeof value, 1, stdout); }

// The first argument is the size of the memory. The sender checks its own accesses against that.
int main(int argc, char** argv) {
  Verilated::commandArgs(argc, argv);
  Board board(strtoull(argv[1], nullptr, 10));
  for (Request r; fread(&r, sizeof r, 1, stdin) == 1; fflush(stdout)) {
    switch (r.kind) {
      case READ_REGISTER:
        answer(board.read_register(r.a));
        break;
      case WRITE_REGISTER:
        board.write_register(r.a, r.b);
        break;
      case READ_MEMORY:
        fwrite(board.memory.data() + r.a, 1, r.b, stdout);
        break;
      case WRITE_MEMORY:
        if (fread(board.memory.data() + r.a, 1, r.b, stdin) != r.b) return 1;
        break;
      case WAIT:
        answer(board.wait_for_irq(r.a));
        break;
      case CONFIGURE:
        board.latency = r.a;
        board.one_at_a_time = r.b;
        break;
    }
  }
}
