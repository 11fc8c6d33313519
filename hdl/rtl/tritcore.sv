`default_nettype none

// tritcore multiplies a ternary matrix, streamed as it lies in a .trit file, by
// an int8 vector: one beat of 64 weights a cycle. Every output comes straight
// from a register. ../README.md describes the protocol.
module tritcore #(
    // The longest vector. It is rounded up to whole beats of 64 columns.
    parameter integer MAX_COLS = 8192,
    // The adder style, which changes area only: 0 suits iCE40, 1 suits Xilinx.
    parameter integer ADD_SUB  = 0
) (
    input  wire         clk,
    input  wire         rst,
    output wire         err,

    input  wire [63:0]  s_x_tdata,
    input  wire         s_x_tlast,
    input  wire         s_x_tvalid,
    output wire         s_x_tready,

    input  wire [127:0] s_w_tdata,
    input  wire         s_w_tlast,
    input  wire         s_w_tvalid,
    output wire         s_w_tready,

    output wire [31:0]  m_y_tdata,
    output wire         m_y_tlast,
    output wire         m_y_tvalid,
    input  wire         m_y_tready
);
  tritcore_engine #(.MAX_COLS(MAX_COLS), .ADD_SUB(ADD_SUB)) engine (
      .clk, .rst, .err,
      .s_x_tdata, .s_x_tlast, .s_x_tvalid, .s_x_tready,
      .s_w_tdata, .s_w_tlast, .s_w_tvalid, .s_w_tready, .s_w_ends_sum(1'b0),
      .m_y_tdata, .m_y_tlast, .m_y_tvalid, .m_y_tready
  );
endmodule

`default_nettype wire
