`default_nettype none

// tritcore_engine is tritcore with one more input, which ends a sum inside a
// row. tritcore ties it low, and tritcore_axi uses it for the sums by group.
module tritcore_engine #(
    parameter integer MAX_COLS = 8192,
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
    input  wire         s_w_ends_sum,
    input  wire         s_w_tvalid,
    output wire         s_w_tready,

    output wire [31:0]  m_y_tdata,
    output wire         m_y_tlast,
    output wire         m_y_tvalid,
    input  wire         m_y_tready
);
  localparam integer BEATS = (MAX_COLS + 63) / 64;
  localparam integer ADDR_W = BEATS > 1 ? $clog2(BEATS) : 1;
  // The largest sum is positive: -1 times -128 in every column.
  localparam integer SUM_W = $clog2(BEATS * 64 * 128 + 1) + 1;

  // A missing module is the one elaboration error that every tool can raise.
  if (MAX_COLS < 1 || MAX_COLS > 16777152) begin : g_refuse
    tritcore_MAX_COLS_must_be_1_to_16777152 refuse ();
  end

  // The whole pipeline moves in the cycles in which advance is high.
  wire advance, advance_next;

  wire restart, loaded, one_beat, bad_vector;
  wire [ADDR_W-1:0] last_but_one, beat;
  wire [511:0] x;

  tritcore_vector #(.BEATS(BEATS), .ADDR_W(ADDR_W)) vector (
      .clk, .rst, .restart,
      .s_x_tdata, .s_x_tlast, .s_x_tvalid, .s_x_tready,
      .loaded, .one_beat, .last_but_one, .bad_vector,
      .read(advance), .beat, .x
  );

  wire [63:0] pos, neg;
  wire beat_valid, beat_ends_sum, beat_ends_matrix, bad_matrix;

  tritcore_matrix #(.ADDR_W(ADDR_W)) matrix (
      .clk, .rst, .advance, .advance_next,
      .s_w_tdata, .s_w_tlast, .s_w_ends_sum, .s_w_tvalid, .s_w_tready,
      .loaded, .one_beat, .last_but_one, .restart, .bad_matrix, .beat,
      .pos, .neg, .valid(beat_valid), .ends_sum(beat_ends_sum), .ends_matrix(beat_ends_matrix)
  );

  wire [14:0] dot;
  wire dot_ends_sum, dot_ends_matrix;

  tritcore_dot #(.ADD_SUB(ADD_SUB), .TAG_W(2)) tree (
      .clk, .rst, .advance,
      .x, .pos, .neg, .valid(beat_valid), .tag_in({beat_ends_sum, beat_ends_matrix}),
      .dot, .tag_out({dot_ends_sum, dot_ends_matrix})
  );

  // What follows a sum's end replaces it, so no cycle goes to clearing it.
  // A bubble adds zero.
  logic [SUM_W-1:0] sum_q;
  logic starts_sum_q, sum_valid_q, sum_last_q;
  wire [SUM_W-1:0] term = {{(SUM_W - 14) {dot[14]}}, dot[13:0]};

  always_ff @(posedge clk) begin
    if (advance) begin
      sum_q        <= starts_sum_q ? term : sum_q + term;
      starts_sum_q <= dot_ends_sum;
      sum_valid_q  <= dot_ends_sum;
      sum_last_q   <= dot_ends_matrix;
    end
    if (rst) begin
      starts_sum_q <= 1'b1;
      sum_valid_q  <= 1'b0;
    end
  end

  wire [SUM_W-1:0] y;

  tritcore_skid #(.WIDTH(SUM_W + 1)) skid (
      .clk, .rst,
      .in_data({sum_last_q, sum_q}), .in_valid(sum_valid_q),
      .in_ready(advance), .in_ready_next(advance_next),
      .out_data({m_y_tlast, y}), .out_valid(m_y_tvalid), .out_ready(m_y_tready)
  );

  assign m_y_tdata = {{(33 - SUM_W) {y[SUM_W-1]}}, y[SUM_W-2:0]};

  logic err_q;
  always_ff @(posedge clk) err_q <= !rst && (err_q || bad_vector || bad_matrix);
  assign err = err_q;
endmodule

`default_nettype wire
