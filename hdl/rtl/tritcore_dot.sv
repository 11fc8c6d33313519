`default_nettype none

// tritcore_dot is the dot product of 64 trits and 64 int8 values, in eight
// pipeline stages: the lanes, six levels of adders, and the sign.
//
// No lane is negated by its own weight. A node holds the sum of its lanes times
// the sign of the first of them, so it is its left child plus or minus its right
// child, and only the root needs its sign put back. A subtraction is a + ~b + 1
// at one bit more than its operands, which keeps -128 exact.
//
// ADD_SUB says where ~b is formed. 0: before the child's register, in the spare
// input of the LUT that follows an iCE40 carry. 1: after that register, in the
// LUT that precedes a Xilinx carry.
module tritcore_dot #(
    parameter integer ADD_SUB = 0,
    parameter integer TAG_W   = 1
) (
    input  wire              clk,
    input  wire              rst,
    input  wire              advance,

    input  wire  [511:0]     x,
    input  wire  [63:0]      pos,
    input  wire  [63:0]      neg,
    input  wire              valid,
    input  wire  [TAG_W-1:0] tag_in,  // travels with its beat

    output logic [14:0]      dot,     // both are zero where there was no valid beat
    output logic [TAG_W-1:0] tag_out
);
  localparam integer ROOT = 6;

  for (genvar level = 0; level <= ROOT; level = level + 1) begin : g_level
    localparam integer W = 8 + level;

    for (genvar i = 0; i < (64 >> level); i = i + 1) begin : g_node
      wire  [W-1:0] value_d;
      logic [W-1:0] value_q;
      wire minus_d, minus_q;  // whether the parent subtracts value_d, and value_q
      wire clear;

      if (level == 0) begin : g_lane
        assign value_d = x[8*i+:8];
        assign clear   = pos[i] == neg[i];
      end else begin : g_add
        wire [W-2:0] a = g_level[level-1].g_node[2*i].operand;
        wire [W-2:0] b = g_level[level-1].g_node[2*i+1].operand;
        wire carry = g_level[level-1].g_node[2*i+1].minus_q;
        wire unused_fraction;
        // a + b + carry, as a subtraction because yosys may swap the operands of
        // an addition, and a Xilinx carry chain pays a LUT a bit to start from b.
        assign {value_d, unused_fraction} = {a[W-2], a, 1'b0} - ~{b[W-2], b, carry};
        assign clear   = 1'b0;
      end

      if (i % 2 == 0 && level != ROOT) begin : g_left
        assign {minus_q, minus_d} = 2'b00;
      end else begin : g_right
        // keep: yosys 0.23 would make a Xilinx SRL of this and lose its enable.
        (* keep *) logic [level:0] delay_q;
        wire sibling_neg = level != ROOT && neg[((i^1)<<level)%64];
        wire differs = neg[i<<level] != sibling_neg;
        // A lane cleared after its inversion holds 0, not ~0, and owes no carry.
        wire [level+1:0] minus = {delay_q, differs && !(ADD_SUB == 0 && clear)};
        always_ff @(posedge clk) if (advance) delay_q <= minus[level:0];
        assign {minus_q, minus_d} = minus[level+1:level];
      end

      wire [W-1:0] invert = {W{ADD_SUB == 0 ? minus_d : minus_q}};
      wire [W-1:0] operand;

      // A zero weight uses the register's reset, which on iCE40 obeys the enable
      // and on Xilinx overrides it.
      if (ADD_SUB == 0) begin : g_invert_before
        always_ff @(posedge clk) if (advance) value_q <= clear ? {W{1'b0}} : value_d ^ invert;
        assign operand = value_q;
      end else begin : g_invert_after
        always_ff @(posedge clk) begin
          if (advance) value_q <= value_d;
          if (advance && clear) value_q <= {W{1'b0}};
        end
        assign operand = value_q ^ invert;
      end
    end
  end

  wire [13:0] root = g_level[ROOT].g_node[0].operand;
  wire root_carry = g_level[ROOT].g_node[0].minus_q;
  logic [ROOT:0] valid_q;  // one for each level
  logic [(ROOT+1)*TAG_W-1:0] tags_q;

  always_ff @(posedge clk) begin
    if (advance) begin
      valid_q <= {valid_q[ROOT-1:0], valid};
      tags_q  <= {tags_q[ROOT*TAG_W-1:0], valid ? tag_in : {TAG_W{1'b0}}};
      dot     <= valid_q[ROOT] ? {root[13], root} + {14'd0, root_carry} : 15'd0;
      tag_out <= tags_q[ROOT*TAG_W+:TAG_W];
    end
    if (rst) {valid_q, tags_q, dot, tag_out} <= '0;
  end
endmodule

`default_nettype wire
