`default_nettype none

// The assertions here are proved for every cycle after a first reset, from any
// initial state. A signal that nothing drives may take any value in any cycle.

// holds is AXI's rule for a channel's source: valid is low after a reset, and
// an offer stays as it is until it is taken.
module holds #(
    parameter integer WIDTH = 1
) (
    input wire             aclk,
    input wire             aresetn,
    input wire             valid,
    input wire             ready,
    input wire [WIDTH-1:0] payload
);
  logic started = 1'b0, was_reset = 1'b0, was_stalled = 1'b0;
  logic [WIDTH-1:0] offered;

  always_ff @(posedge aclk) begin
    started     <= started || !aresetn;
    was_reset   <= !aresetn;
    was_stalled <= started && aresetn && valid && !ready;
    offered     <= payload;
  end

  always_comb begin
    if (was_reset) assert (!valid);
    if (was_stalled) assert (valid && payload == offered);
  end
endmodule

// axi_handshakes assumes nothing of the memory or of the job. Of the host it
// assumes only that it does not withdraw a write.
module axi_handshakes (
    input wire aclk
);
  `include "axi_ports.svh"

  holds #(40) ar (.aclk, .aresetn, .valid(m_axi_arvalid), .ready(m_axi_arready), .payload({m_axi_araddr, m_axi_arlen}));
  holds #(40) aw (.aclk, .aresetn, .valid(m_axi_awvalid), .ready(m_axi_awready), .payload({m_axi_awaddr, m_axi_awlen}));
  holds #(145) w (.aclk, .aresetn, .valid(m_axi_wvalid), .ready(m_axi_wready), .payload({m_axi_wdata, m_axi_wstrb, m_axi_wlast}));
  holds #(2) b (.aclk, .aresetn, .valid(s_axil_bvalid), .ready(s_axil_bready), .payload(s_axil_bresp));
  holds #(34) r (.aclk, .aresetn, .valid(s_axil_rvalid), .ready(s_axil_rready), .payload({s_axil_rdata, s_axil_rresp}));

  // The host's requests that await their answers.
  logic [1:0] addresses, data, reads;
  logic started = 1'b0, address_waits, data_waits;
  wire write_answered = s_axil_bvalid && s_axil_bready;

  always_ff @(posedge aclk) begin
    started       <= 1'b1;
    address_waits <= aresetn && s_axil_awvalid && !s_axil_awready;
    data_waits    <= aresetn && s_axil_wvalid && !s_axil_wready;
    addresses     <= addresses + (s_axil_awvalid && s_axil_awready) - write_answered;
    data          <= data + (s_axil_wvalid && s_axil_wready) - write_answered;
    reads         <= reads + (s_axil_arvalid && s_axil_arready) - (s_axil_rvalid && s_axil_rready);
    if (!aresetn) {addresses, data, reads} <= '0;
  end

  always_comb begin
    if (!started) assume (!aresetn);
    if (started && aresetn) begin
      assume ((!address_waits || s_axil_awvalid) && (!data_waits || s_axil_wvalid));
      // Each request has one answer, after it.
      assert (addresses == s_axil_bvalid && data == s_axil_bvalid && reads == s_axil_rvalid);
      // The interrupt comes with nothing on offer.
      if (irq) assert (!m_axi_arvalid && !m_axi_awvalid && !m_axi_wvalid);
    end
  end
endmodule

// axi_bursts is about the source of both address channels, with 13 address bits:
// each burst lies inside its region, and inside 4 KiB.
module axi_bursts (
    input wire clk
);
  (* anyconst *) logic [8:0] first, last;
  logic rst, load, run, allow, ready;
  wire begins, is_last, valid;
  wire [12:0] addr;
  wire [7:0] len;

  tritcore_axi_bursts #(.WORD_W(9), .BURST(4)) bursts (.*);

  logic started = 1'b0, was_running;
  always_ff @(posedge clk) {started, was_running} <= {1'b1, run};

  wire [9:0] last_of_burst = addr[12:4] + len;

  always_comb begin
    assume (first <= last && (started || rst));
    assume (load == (run && !was_running) && !(load && valid));
    if (started && valid) assert (addr[12:4] >= first && last_of_burst <= last && last_of_burst[9:8] == addr[12] && len < 4);
  end
endmodule

// axi_wlast is about the writer: a burst has as many words as its address announced.
module axi_wlast (
    input wire clk
);
  logic [7:0] y_first, y_last;
  logic rst, launch, run, answered, failed, m_axi_awready, m_axi_wready;
  logic [1:0] y_last_lane;
  logic [5:0] words;
  wire fetch, all_sent, write_error, idle, m_axi_awvalid, m_axi_wlast, m_axi_wvalid;
  wire [11:0] m_axi_awaddr;
  wire [7:0] m_axi_awlen;
  wire [15:0] m_axi_wstrb;

  tritcore_axi_writer #(.WORD_W(8), .BURST(4), .COUNT_W(6)) writer (.*);

  // The bursts that were announced and whose last word is still to go, oldest first.
  logic [1:0] open;
  logic [7:0] oldest_len, newest_len, sent;
  logic started = 1'b0, was_running, address_waits;
  wire opens = m_axi_awvalid && !address_waits;
  wire sends = m_axi_wvalid && m_axi_wready;
  wire closes = sends && m_axi_wlast;

  always_ff @(posedge clk) begin
    started       <= 1'b1;
    was_running   <= run;
    address_waits <= m_axi_awvalid && !m_axi_awready;
    open          <= open + opens - closes;
    if (sends) sent <= closes ? 8'd0 : sent + 1'b1;
    if (closes) oldest_len <= newest_len;
    if (opens) newest_len <= m_axi_awlen;
    if (opens && open == closes) oldest_len <= m_axi_awlen;
    if (rst) {address_waits, open, sent} <= '0;
  end

  always_comb begin
    assume (started || rst);
    // As tritcore_axi_control has it.
    assume (launch == (run && !was_running) && (!launch || idle));
    if (started) begin
      assert (open <= 2);
      if (m_axi_wvalid) assert (open != 0 && m_axi_wlast == (sent == oldest_len));
    end
  end
endmodule

`default_nettype wire
