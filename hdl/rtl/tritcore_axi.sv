`default_nettype none

// tritcore_axi is tritcore as a memory-mapped accelerator. Software describes a
// job in the registers; the master reads the vector and the matrix, and writes
// the sums. A word is one transfer of the master, 16 bytes, and inside this
// design addresses count words. ../README.md has the register map.
module tritcore_axi #(
    // These two are tritcore's.
    parameter integer MAX_COLS   = 8192,
    parameter integer ADD_SUB    = 0,
    // The master's address bits, 32 to 64.
    parameter integer ADDR_W     = 32,
    // The most words in a burst: a power of two up to 256.
    parameter integer BURST      = 16,
    // The most words requested and not yet received: a power of two, at least
    // 32 and at least two bursts.
    parameter integer READ_AHEAD = BURST > 64 ? 2 * BURST : 128
) (
    input  wire              aclk,
    input  wire              aresetn,
    output wire              irq,

    input  wire [5:0]        s_axil_awaddr,
    input  wire              s_axil_awvalid,
    output wire              s_axil_awready,
    input  wire [31:0]       s_axil_wdata,
    input  wire [3:0]        s_axil_wstrb,
    input  wire              s_axil_wvalid,
    output wire              s_axil_wready,
    output wire [1:0]        s_axil_bresp,
    output wire              s_axil_bvalid,
    input  wire              s_axil_bready,
    input  wire [5:0]        s_axil_araddr,
    input  wire              s_axil_arvalid,
    output wire              s_axil_arready,
    output wire [31:0]       s_axil_rdata,
    output wire [1:0]        s_axil_rresp,
    output wire              s_axil_rvalid,
    input  wire              s_axil_rready,

    output wire              m_axi_awid,
    output wire [ADDR_W-1:0] m_axi_awaddr,
    output wire [7:0]        m_axi_awlen,
    output wire [2:0]        m_axi_awsize,
    output wire [1:0]        m_axi_awburst,
    output wire [3:0]        m_axi_awcache,
    output wire [2:0]        m_axi_awprot,
    output wire              m_axi_awvalid,
    input  wire              m_axi_awready,
    output wire [127:0]      m_axi_wdata,
    output wire [15:0]       m_axi_wstrb,
    output wire              m_axi_wlast,
    output wire              m_axi_wvalid,
    input  wire              m_axi_wready,
    input  wire              m_axi_bid,
    input  wire [1:0]        m_axi_bresp,
    input  wire              m_axi_bvalid,
    output wire              m_axi_bready,
    output wire              m_axi_arid,
    output wire [ADDR_W-1:0] m_axi_araddr,
    output wire [7:0]        m_axi_arlen,
    output wire [2:0]        m_axi_arsize,
    output wire [1:0]        m_axi_arburst,
    output wire [3:0]        m_axi_arcache,
    output wire [2:0]        m_axi_arprot,
    output wire              m_axi_arvalid,
    input  wire              m_axi_arready,
    input  wire              m_axi_rid,
    input  wire [127:0]      m_axi_rdata,
    input  wire [1:0]        m_axi_rresp,
    input  wire              m_axi_rlast,
    input  wire              m_axi_rvalid,
    output wire              m_axi_rready
);
  localparam integer BEATS = (MAX_COLS + 63) / 64;
  localparam integer BEAT_W = BEATS > 1 ? $clog2(BEATS) : 1;
  localparam integer WORD_W = ADDR_W - 4;

  if (ADDR_W < 32 || ADDR_W > 64) begin : g_refuse_addr_w
    tritcore_ADDR_W_must_be_32_to_64 refuse ();
  end
  if (BURST > 256 || BURST != 1 << $clog2(BURST)) begin : g_refuse_burst
    tritcore_BURST_must_be_a_power_of_two_up_to_256 refuse ();
  end
  if (READ_AHEAD < 32 || READ_AHEAD < 2 * BURST || READ_AHEAD != 1 << $clog2(READ_AHEAD)) begin : g_refuse_read_ahead
    tritcore_READ_AHEAD_must_be_a_power_of_two_from_32_and_two_bursts refuse ();
  end

  wire clk = aclk;
  wire rst = !aresetn;

  // One ID, whole words, incrementing, normal bufferable memory, non-secure data.
  localparam [12:0] ATTRIBUTES = {1'b0, 3'd4, 2'b01, 4'b0011, 3'b010};
  assign {m_axi_awid, m_axi_awsize, m_axi_awburst, m_axi_awcache, m_axi_awprot} = ATTRIBUTES;
  assign {m_axi_arid, m_axi_arsize, m_axi_arburst, m_axi_arcache, m_axi_arprot} = ATTRIBUTES;
  // With one ID the answers come in order, and the reader counts their words.
  wire unused_inputs = |{m_axi_bid, m_axi_rid, m_axi_rlast, m_axi_bresp[0], m_axi_rresp[0]};

  wire start, abort, clear, busy, done;
  wire [2:0] outcome;
  wire [31:0] cycles, rows, cols, group;
  wire [63:0] x_addr, w_addr, y_addr;

  tritcore_axi_registers #(.COLS_LIMIT(BEATS * 64), .ADDR_W(ADDR_W), .BURST(BURST)) registers (
      .clk, .rst, .irq,
      .s_axil_awaddr, .s_axil_awvalid, .s_axil_awready,
      .s_axil_wdata, .s_axil_wstrb, .s_axil_wvalid, .s_axil_wready,
      .s_axil_bresp, .s_axil_bvalid, .s_axil_bready,
      .s_axil_araddr, .s_axil_arvalid, .s_axil_arready,
      .s_axil_rdata, .s_axil_rresp, .s_axil_rvalid, .s_axil_rready,
      .start, .abort, .clear, .busy, .done, .outcome, .cycles,
      .rows, .cols, .group, .x_addr, .w_addr, .y_addr
  );

  wire planned, bad_shape, bad_address, overlap;
  wire launch, run, read_error, write_error, err, bad_padding;
  wire all_sent, reads_idle, writes_idle;

  tritcore_axi_control control (
      .clk, .rst, .start, .abort, .clear, .busy, .done, .outcome, .cycles,
      .planned, .bad_shape, .bad_address, .overlap,
      .launch, .run, .read_error, .write_error, .bad_planes(err || bad_padding),
      .all_sent, .bus_idle(reads_idle && writes_idle)
  );

  wire [BEAT_W-1:0] last_beat, group_beats;
  wire [5:0] last_col;
  wire [WORD_W-1:0] x_last, w_last, y_last;
  wire [1:0] y_last_lane;

  tritcore_axi_plan #(.COLS_LIMIT(BEATS * 64), .BEAT_W(BEAT_W), .WORD_W(WORD_W)) plan (
      .clk, .rst, .start, .rows, .cols, .group, .x_addr, .w_addr, .y_addr,
      .planned, .bad_shape, .bad_address, .overlap,
      .last_beat, .last_col, .group_beats, .x_last, .w_last, .y_last, .y_last_lane
  );

  wire room, last_word;

  tritcore_axi_reader #(.WORD_W(WORD_W), .BURST(BURST), .READ_AHEAD(READ_AHEAD)) reader (
      .clk, .rst, .launch, .run, .room,
      .x_first(x_addr[4+:WORD_W]), .x_last, .w_first(w_addr[4+:WORD_W]), .w_last,
      .m_axi_araddr, .m_axi_arlen, .m_axi_arvalid, .m_axi_arready,
      .received(m_axi_rvalid && m_axi_rready), .failed(m_axi_rresp[1]),
      .last_word, .read_error, .idle(reads_idle)
  );

  wire [63:0] s_x_tdata;
  wire s_x_tlast, s_x_tvalid, s_x_tready, s_w_ends_sum, s_w_tvalid, s_w_tready;

  tritcore_axi_feed #(.BEAT_W(BEAT_W)) feed (
      .clk, .run, .last_beat, .last_col, .group_beats, .bad_padding,
      .m_axi_rdata, .m_axi_rvalid, .m_axi_rready,
      .s_x_tdata, .s_x_tlast, .s_x_tvalid, .s_x_tready,
      .s_w_ends_sum, .s_w_tvalid, .s_w_tready
  );

  wire [31:0] sum;
  wire sum_last, sum_valid;

  // The engine is in reset between jobs, so a job that fails leaves nothing behind.
  tritcore_engine #(.MAX_COLS(MAX_COLS), .ADD_SUB(ADD_SUB)) engine (
      .clk, .rst(!run), .err,
      .s_x_tdata, .s_x_tlast, .s_x_tvalid, .s_x_tready,
      .s_w_tdata(m_axi_rdata), .s_w_tlast(last_word), .s_w_ends_sum, .s_w_tvalid, .s_w_tready,
      .m_y_tdata(sum), .m_y_tlast(sum_last), .m_y_tvalid(sum_valid), .m_y_tready(1'b1)
  );

  wire [$clog2(READ_AHEAD):0] words;
  wire fetch;

  tritcore_axi_sums #(.DEPTH(READ_AHEAD)) sums (
      .clk, .empty(!busy), .sum, .sum_last, .sum_valid, .words, .room, .fetch, .word(m_axi_wdata)
  );

  tritcore_axi_writer #(.WORD_W(WORD_W), .BURST(BURST), .COUNT_W($clog2(READ_AHEAD) + 1)) writer (
      .clk, .rst, .launch, .run, .y_first(y_addr[4+:WORD_W]), .y_last, .y_last_lane, .words, .fetch,
      .m_axi_awaddr, .m_axi_awlen, .m_axi_awvalid, .m_axi_awready,
      .m_axi_wstrb, .m_axi_wlast, .m_axi_wvalid, .m_axi_wready,
      .answered(m_axi_bvalid), .failed(m_axi_bresp[1]),
      .all_sent, .write_error, .idle(writes_idle)
  );

  assign m_axi_bready = 1'b1;
endmodule

`default_nettype wire
