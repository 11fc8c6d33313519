`default_nettype none

// tritcore_matrix takes one matrix from s_w for each loaded vector. It cuts the
// beats into rows, checks them, and is the pipeline's first stage.
module tritcore_matrix #(
    parameter integer ADDR_W = 7
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               advance,
    input  wire               advance_next,  // advance, one cycle early

    input  wire  [127:0]      s_w_tdata,
    input  wire               s_w_tlast,
    input  wire               s_w_ends_sum,  // although the row may go on
    input  wire               s_w_tvalid,
    output logic              s_w_tready,

    input  wire               loaded,        // these three: see tritcore_vector
    input  wire               one_beat,
    input  wire  [ADDR_W-1:0] last_but_one,
    output logic              restart,       // a matrix or a reset has just ended
    output wire               bad_matrix,
    output logic [ADDR_W-1:0] beat,          // the place in its row of the beat on s_w

    output logic [63:0]       pos,
    output logic [63:0]       neg,
    output logic              valid,
    output logic              ends_sum,
    output logic              ends_matrix
);
  logic running_q;
  logic at_row_end_q;  // compared a beat ahead, to keep it off the counter's path

  wire take = s_w_tvalid && s_w_tready;
  wire finish = take && s_w_tlast;
  wire running_d = loaded || (running_q && !finish);

  always_ff @(posedge clk) begin
    running_q  <= !rst && running_d;
    s_w_tready <= !rst && running_d && advance_next;
    restart    <= rst || finish;

    if (!running_q || (take && at_row_end_q)) begin
      beat         <= {ADDR_W{1'b0}};
      at_row_end_q <= one_beat;
    end else if (take) begin
      beat         <= beat + 1'b1;
      at_row_end_q <= beat == last_but_one;
    end
  end

  // tlast also ends a row that is cut short, so that m_y's packet always closes.
  always_ff @(posedge clk) begin
    if (advance) begin
      {neg, pos}  <= s_w_tdata;
      valid       <= take;
      ends_sum    <= at_row_end_q || s_w_tlast || s_w_ends_sum;
      ends_matrix <= s_w_tlast;
    end
    if (rst) valid <= 1'b0;
  end

  // The checks ignore advance: a stalled output does not hold back an error.
  // The lanes lie far apart, so their verdicts are gathered in two steps.
  logic [2:0] taken_q;
  logic [2:0] cut_short_q;
  logic [7:0] clash_q;  // a lane of these eight is set in both planes
  logic [1:0] any_clash_q;

  for (genvar i = 0; i < 8; i = i + 1) begin : g_check
    always_ff @(posedge clk) clash_q[i] <= |(pos[8*i+:8] & neg[8*i+:8]);
  end

  always_ff @(posedge clk) begin
    taken_q     <= rst ? 3'd0 : {taken_q[1:0], take};
    cut_short_q <= {cut_short_q[1:0], s_w_tlast && !at_row_end_q};
    any_clash_q <= {|clash_q[7:4], |clash_q[3:0]};
  end

  assign bad_matrix = taken_q[2] && (cut_short_q[2] || |any_clash_q);
endmodule

`default_nettype wire
