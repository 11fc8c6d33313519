`default_nettype none

// properties has one output for each claim that yosys proves to be always high,
// from any state of the core and for any inputs.
module properties (
    input  wire         clk,
    input  wire         rst,
    input  wire [63:0]  s_x_tdata,
    input  wire         s_x_tlast,
    input  wire         s_x_tvalid,
    input  wire [127:0] s_w_tdata,
    input  wire         s_w_tlast,
    input  wire         s_w_tvalid,
    input  wire         m_y_tready,

    output wire         output_holds,
    output wire         err_is_sticky
);
  wire err, s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid;
  wire [31:0] m_y_tdata;

  tritcore core (.*);

  logic was_stalled = 1'b0, had_err = 1'b0;
  logic [32:0] offered;

  always_ff @(posedge clk) begin
    was_stalled <= !rst && m_y_tvalid && !m_y_tready;
    offered     <= {m_y_tlast, m_y_tdata};
    had_err     <= !rst && err;
  end

  assign output_holds  = !was_stalled || (m_y_tvalid && {m_y_tlast, m_y_tdata} == offered);
  assign err_is_sticky = !had_err || err;
endmodule

`default_nettype wire
