`default_nettype none

// tritcore_axi_row follows a beat's place in its row and in its group. A row's
// last group may be short.
module tritcore_axi_row #(
    parameter integer BEAT_W = 7
) (
    input  wire              clk,
    input  wire              restart,
    input  wire              step,
    input  wire [BEAT_W-1:0] last_beat,
    input  wire [BEAT_W-1:0] group_beats,  // 0: the whole row
    output wire              ends_row,
    output wire              ends_group
);
  logic [BEAT_W-1:0] beat_q;  // counts from 0
  logic [BEAT_W-1:0] in_group_q;  // counts from 1, and wraps to 0 only where the widest row ends

  assign ends_row   = beat_q == last_beat;
  assign ends_group = ends_row || in_group_q == group_beats;

  always_ff @(posedge clk) begin
    if (step) {beat_q, in_group_q} <= {beat_q + 1'b1, in_group_q + 1'b1};
    if (restart || (step && ends_row)) beat_q <= '0;
    if (restart || (step && ends_group)) in_group_q <= 1;
  end
endmodule

`default_nettype wire
