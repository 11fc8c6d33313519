`default_nettype none

// tritcore_vector takes one vector from s_x, a word of eight columns at a time,
// and serves it a beat of 64 columns at a time. It completes a partial beat with
// zeros and drops what does not fit, so no stale or unwritten word is ever used.
module tritcore_vector #(
    parameter integer BEATS  = 128,
    parameter integer ADDR_W = 7
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               restart,       // forget the vector; must follow every reset

    input  wire  [63:0]       s_x_tdata,
    input  wire               s_x_tlast,
    input  wire               s_x_tvalid,
    output logic              s_x_tready,

    output wire               loaded,        // this cycle stores the last word
    output logic              one_beat,      // the vector is one beat long...
    output logic [ADDR_W-1:0] last_but_one,  // ...or else this beat precedes its last
    output logic              bad_vector,

    input  wire               read,
    input  wire  [ADDR_W-1:0] beat,
    output logic [511:0]      x              // the beat that was last read
);
  localparam integer TOP_BEAT = BEATS - 1;

  logic [63:0] word_q;
  logic valid_q, last_q;
  logic [7:0] slot_q;  // one-hot: the place of word_q in its beat, if it has one
  logic [ADDR_W-1:0] fill_q;  // the beat being filled
  logic at_top_q;  // it is the last that fits
  logic full_q;  // it has been filled

  wire take = s_x_tvalid && s_x_tready;
  wire pad = valid_q && last_q && !(slot_q[7] || full_q);
  assign loaded = valid_q && last_q && (slot_q[7] || full_q);

  // Once tlast has closed the port, the register offers last words of zero.
  always_ff @(posedge clk) begin
    word_q     <= s_x_tready ? s_x_tdata : 64'd0;
    last_q     <= !s_x_tready || s_x_tlast;
    valid_q    <= !rst && (take || pad);
    s_x_tready <= !rst && (restart || (s_x_tready && !(take && s_x_tlast)));
    bad_vector <= !rst && (pad || (valid_q && full_q));
  end

  always_ff @(posedge clk) begin
    if (slot_q[0]) begin
      one_beat     <= fill_q == {ADDR_W{1'b0}};
      last_but_one <= fill_q - 1'b1;
      at_top_q     <= fill_q == TOP_BEAT[ADDR_W-1:0];
    end
    if (valid_q) slot_q <= {slot_q[6:0], slot_q[7] && !last_q && !at_top_q};
    if (valid_q && slot_q[7]) begin
      fill_q <= fill_q + 1'b1;
      full_q <= at_top_q;
    end
    if (restart) begin
      slot_q <= 8'd1;
      fill_q <= {ADDR_W{1'b0}};
      full_q <= 1'b0;
    end
  end

  // A slot is written in every cycle until its word arrives, which leaves the
  // write enables as plain registers. What is read meanwhile is never used, so a
  // read that meets a write may return anything and needs no bypass logic.
  for (genvar slot = 0; slot < 8; slot = slot + 1) begin : g_bank
    (* no_rw_check *) logic [63:0] ram[0:BEATS-1];

    always_ff @(posedge clk) begin
      if (slot_q[slot]) ram[fill_q] <= word_q;
      if (read) x[64*slot+:64] <= ram[beat];
    end
  end
endmodule

`default_nettype wire
