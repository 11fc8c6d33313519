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

    output logic              loaded,        // this cycle stores the last word
    output logic              one_beat,      // the vector is one beat long...
    output logic [ADDR_W-1:0] last_but_one,  // ...or else this beat precedes its last
    output logic              bad_vector,

    input  wire               read,
    input  wire  [ADDR_W-1:0] beat,
    output logic [511:0]      x              // the beat that was last read
);
  localparam integer TOP_BEAT = BEATS - 1;

  logic [7:0] slot_q;  // one-hot: the next word's place in its beat, if it has one
  logic [ADDR_W-1:0] fill_q;  // the beat being filled
  logic at_top_q;  // it is the last that fits
  logic full_q;  // the vector has filled that one too
  logic pad_q;  // a word of zeros stands in for one from s_x

  wire take = s_x_tvalid && s_x_tready;
  wire ending = pad_q || (take && s_x_tlast);
  wire may_end = slot_q[7] || full_q;

  always_ff @(posedge clk) begin
    s_x_tready <= !rst && (restart || (s_x_tready && !(take && s_x_tlast)));
    pad_q      <= !rst && ending && !may_end;
    loaded     <= !rst && ending && may_end;
    bad_vector <= !rst && take && (full_q || (s_x_tlast && !slot_q[7]));
  end

  always_ff @(posedge clk) begin
    if (slot_q[0]) begin
      one_beat     <= fill_q == {ADDR_W{1'b0}};
      last_but_one <= fill_q - 1'b1;
      at_top_q     <= fill_q == TOP_BEAT[ADDR_W-1:0];
    end
    if (take || pad_q) slot_q <= {slot_q[6:0], slot_q[7] && !ending && !at_top_q};
    if (take && slot_q[7]) begin
      fill_q <= fill_q + 1'b1;
      full_q <= at_top_q;
    end
    if (restart) begin
      slot_q <= 8'd1;
      fill_q <= {ADDR_W{1'b0}};
      full_q <= 1'b0;
    end
  end

  // The memory is spread over the chip, so plain registers drive its write port.
  // A slot is written in every cycle until its word has come. What is read
  // meanwhile is never used, so a read that meets a write needs no bypass.
  logic [63:0] word_q;
  logic [7:0] write_q;
  logic [ADDR_W-1:0] address_q;

  always_ff @(posedge clk) begin
    word_q    <= pad_q ? 64'd0 : s_x_tdata;
    write_q   <= slot_q;
    address_q <= fill_q;
  end

  for (genvar slot = 0; slot < 8; slot = slot + 1) begin : g_bank
    (* no_rw_check *) logic [63:0] ram[0:BEATS-1];

    always_ff @(posedge clk) begin
      if (write_q[slot]) ram[address_q] <= word_q;
      if (read) x[64*slot+:64] <= ram[beat];
    end
  end
endmodule

`default_nettype wire
