`default_nettype none

// tritcore_axi_bursts drives an address channel: it cuts the words from first to
// last into bursts. It cuts at each multiple of BURST words, which divides 4 KiB,
// so no burst crosses that boundary. A burst takes at least three cycles: to be
// measured, to be allowed, and to be accepted.
module tritcore_axi_bursts #(
    parameter integer WORD_W = 28,
    parameter integer BURST  = 16
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               load,     // only while valid is low
    input  wire  [WORD_W-1:0] first,
    input  wire  [WORD_W-1:0] last,     // must hold after load
    input  wire               run,      // while low, the bursts not yet begun are dropped
    input  wire               allow,    // may depend on len
    output wire               begins,   // valid rises next
    output logic              is_last,

    output wire  [WORD_W+3:0] addr,
    output logic [7:0]        len,
    output logic              valid,
    input  wire               ready
);
  localparam [WORD_W-1:0] WITHIN = ~({WORD_W{1'b1}} << $clog2(BURST));

  logic [WORD_W-1:0] word_q;
  logic measuring_q, waiting_q;

  wire [WORD_W-1:0] top = word_q | WITHIN;
  wire reaches_last = top == (last | WITHIN);
  wire accepted = valid && ready;

  assign begins = run && waiting_q && allow;
  assign addr   = {word_q, 4'd0};

  always_ff @(posedge clk) begin
    measuring_q <= !rst && run && (load || (accepted && !is_last));
    waiting_q   <= !rst && run && (measuring_q || (waiting_q && !allow));
    valid       <= !rst && (begins || (valid && !ready));

    if (accepted) word_q <= top + 1'b1;
    if (load) word_q <= first;
    if (measuring_q) begin
      is_last <= reaches_last;
      len     <= (reaches_last ? last[7:0] - word_q[7:0] : ~word_q[7:0]) & WITHIN[7:0];
    end
  end
endmodule

`default_nettype wire
