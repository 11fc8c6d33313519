`default_nettype none

// replay reads one line of inputs for each cycle from standard input and prints
// that cycle's outputs. It samples them after the inputs have changed and before
// the clock edge, so a combinational path through the core would show. With IDLE_X,
// a stream carries X while its valid is low.
module replay;
  localparam integer STDIN = 32'h8000_0000;

  logic clk = 1'b0;
  logic rst, s_x_tlast, s_x_tvalid, s_w_tlast, s_w_tvalid, m_y_tready;
  logic [63:0] s_x_tdata;
  logic [127:0] s_w_tdata;
  wire err, s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid;
  wire [31:0] m_y_tdata;
  logic [197:0] line;

  // A netlist has no parameters.
`ifdef MAX_COLS
  tritcore #(.MAX_COLS(`MAX_COLS), .ADD_SUB(`ADD_SUB)) core (.*);
`else
  tritcore core (.*);
`endif

  initial begin
    while ($fscanf(STDIN, "%h", line) == 1) begin
      {rst, s_x_tlast, s_x_tvalid, s_w_tlast, s_w_tvalid, m_y_tready, s_x_tdata, s_w_tdata} = line;
`ifdef IDLE_X
      if (!s_x_tvalid) {s_x_tlast, s_x_tdata} = 'x;
      if (!s_w_tvalid) {s_w_tlast, s_w_tdata} = 'x;
`endif
      #1 $display("%b %h", {err, s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid}, m_y_tdata);
      clk = 1'b1;
      #1 clk = 1'b0;
    end
    $finish;
  end
endmodule

`default_nettype wire
