`default_nettype none

// pins fits tritcore's 236 ports to the 206 pins of an HX8K for place and route.
// It puts a register on every port, as a neighbouring block would, so the clock
// figure covers the paths into and out of the core. The two input streams share
// their data pins but not their registers: s_x has a second one.
module pins (
    input  wire          clk,
    input  wire  [127:0] data,
    input  wire  [5:0]   control,
    output logic [36:0]  result
);
  logic [127:0] s_w_tdata;
  logic [63:0] s_x_tdata;
  logic rst, s_x_tlast, s_x_tvalid, s_w_tlast, s_w_tvalid, m_y_tready;
  wire [31:0] m_y_tdata;
  wire err, s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid;

  always_ff @(posedge clk) begin
    s_w_tdata <= data;
    s_x_tdata <= s_w_tdata[63:0];
    {rst, s_x_tlast, s_x_tvalid, s_w_tlast, s_w_tvalid, m_y_tready} <= control;
    result <= {err, s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid, m_y_tdata};
  end

  tritcore core (.*);
endmodule

`default_nettype wire
