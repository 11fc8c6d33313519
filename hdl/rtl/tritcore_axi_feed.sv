`default_nettype none

// tritcore_axi_feed hands the words on R to the engine: first the vector's, in
// halves, and then the matrix's, which the engine takes from the bus unchanged.
// Outside run it discards them. It also checks each row's padding, which the
// engine cannot see; with that clear, the vector's padding may hold anything.
module tritcore_axi_feed #(
    parameter integer BEAT_W = 7
) (
    input  wire               clk,
    input  wire               run,
    input  wire  [BEAT_W-1:0] last_beat,  // these three: see tritcore_axi_plan
    input  wire  [5:0]        last_col,
    input  wire  [BEAT_W-1:0] group_beats,
    output logic              bad_padding,

    input  wire  [127:0]      m_axi_rdata,
    input  wire               m_axi_rvalid,
    output wire               m_axi_rready,

    output wire  [63:0]       s_x_tdata,
    output wire               s_x_tlast,
    output wire               s_x_tvalid,
    input  wire               s_x_tready,

    output wire               s_w_ends_sum,
    output wire               s_w_tvalid,
    input  wire               s_w_tready
);
  logic [2:0] half_q;  // which of the eight for this beat of the vector
  wire ends_row;

  // The engine is ready for one stream at most, which so selects the stream.
  assign {s_x_tvalid, s_w_tvalid} = {2{m_axi_rvalid}};
  assign m_axi_rready = !run || s_w_tready || (s_x_tready && half_q[0]);
  assign s_x_tdata    = half_q[0] ? m_axi_rdata[127:64] : m_axi_rdata[63:0];
  assign s_x_tlast    = &half_q && ends_row;

  wire takes_half = s_x_tvalid && s_x_tready;
  wire takes_beat = s_w_tvalid && s_w_tready;

  // The vector is as long as a row, so it is counted as one.
  tritcore_axi_row #(.BEAT_W(BEAT_W)) row (
      .clk, .restart(!run), .step(takes_beat || (takes_half && &half_q)),
      .last_beat, .group_beats, .ends_row, .ends_group(s_w_ends_sum)
  );

  logic [63:0] padding_q;
  logic [7:0] stray_q;  // one of these eight columns is padding, and set
  logic row_ended_q;
  wire [63:0] stray = (m_axi_rdata[127:64] | m_axi_rdata[63:0]) & padding_q;

  for (genvar i = 0; i < 8; i = i + 1) begin : g_check
    always_ff @(posedge clk) stray_q[i] <= |stray[8*i+:8];
  end

  always_ff @(posedge clk) begin
    if (takes_half) half_q <= half_q + 1'b1;
    if (!run) half_q <= 3'd0;
    padding_q   <= ~64'd1 << last_col;
    row_ended_q <= run && takes_beat && ends_row;
    bad_padding <= run && row_ended_q && |stray_q;
  end
endmodule

`default_nettype wire
