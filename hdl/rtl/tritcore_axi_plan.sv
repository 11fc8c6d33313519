`default_nettype none

// tritcore_axi_plan checks a job and finds the last word of its vector, its
// matrix and its result, before anything goes on the bus. It needs no multiplier
// or divider: it walks along one row, a beat a cycle, and adds the number of rows
// to the matrix for each beat and to the result for each group.
module tritcore_axi_plan #(
    parameter integer COLS_LIMIT = 8192,
    parameter integer BEAT_W     = 7,
    parameter integer WORD_W     = 28
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               start,
    input  wire  [31:0]       rows,
    input  wire  [31:0]       cols,
    input  wire  [31:0]       group,
    input  wire  [63:0]       x_addr,
    input  wire  [63:0]       w_addr,
    input  wire  [63:0]       y_addr,

    output logic              planned,      // for one cycle; the rest hold until the job ends
    output logic              bad_shape,
    output logic              bad_address,
    output logic              overlap,      // the result would overwrite the matrix

    output logic [BEAT_W-1:0] last_beat,    // of a row
    output logic [5:0]        last_col,     // of that beat
    output logic [BEAT_W-1:0] group_beats,  // 0: the whole row
    output logic [WORD_W-1:0] x_last,
    output logic [WORD_W-1:0] w_last,
    output logic [WORD_W-1:0] y_last,
    output logic [1:0]        y_last_lane   // the last sum's place in its word
);
  localparam integer ROWS_W = 24;
  // The address bits that can be set: those of a whole word inside the address space.
  localparam [63:0] USABLE = ~(~64'd0 << WORD_W) << 4;

  wire [WORD_W-1:0] x_first = x_addr[4+:WORD_W], w_first = w_addr[4+:WORD_W], y_first = y_addr[4+:WORD_W];
  logic [ROWS_W-1:0] last_row_q;
  logic x_wraps_q, w_wraps_q, y_wraps_q;

  always_ff @(posedge clk) begin
    last_row_q            <= rows[ROWS_W-1:0] - 1'b1;
    {last_beat, last_col} <= cols[BEAT_W+5:0] - 1'b1;
    group_beats           <= |group[31:BEAT_W] ? '0 : group[BEAT_W-1:0];
    // A beat's 64 activations are four words.
    {x_wraps_q, x_last}   <= {1'b0, x_first} + {{(WORD_W - BEAT_W - 1) {1'b0}}, last_beat, 2'b11};

    bad_shape   <= rows == 0 || |rows[31:ROWS_W] || cols == 0 || cols > COLS_LIMIT;
    bad_address <= |((x_addr | w_addr | y_addr) & ~USABLE) || x_wraps_q || w_wraps_q || y_wraps_q;
    overlap     <= y_first <= w_last && w_first <= y_last;
  end

  logic walking_q, add_beat_q, add_group_q;
  logic [1:0] settling_q;
  wire ends_row, ends_group;

  tritcore_axi_row #(.BEAT_W(BEAT_W)) row (
      .clk, .restart(!walking_q), .step(1'b1), .last_beat, .group_beats, .ends_row, .ends_group
  );

  always_ff @(posedge clk) begin
    walking_q   <= !rst && (start || (walking_q && !ends_row));
    add_beat_q  <= !rst && walking_q;
    add_group_q <= !rst && walking_q && ends_group;
    {planned, settling_q} <= rst ? 3'd0 : {settling_q, walking_q && ends_row};
  end

  // The first addition leaves out the carry, which makes an end the last address.
  logic w_carry_q, y_carry_q;
  wire [WORD_W:0] w_next = {1'b0, w_last} + {{(WORD_W + 1 - ROWS_W) {1'b0}}, last_row_q} + {{WORD_W{1'b0}}, w_carry_q};
  wire [WORD_W+2:0] y_next =
      {1'b0, y_last, y_last_lane} + {{(WORD_W + 3 - ROWS_W) {1'b0}}, last_row_q} + {{(WORD_W + 2) {1'b0}}, y_carry_q};

  always_ff @(posedge clk) begin
    if (add_beat_q) {w_carry_q, w_wraps_q, w_last} <= {1'b1, w_wraps_q || w_next[WORD_W], w_next[WORD_W-1:0]};
    if (add_group_q) {y_carry_q, y_wraps_q, y_last, y_last_lane} <= {1'b1, y_wraps_q || y_next[WORD_W+2], y_next[WORD_W+1:0]};
    if (start) begin
      {w_carry_q, w_wraps_q, w_last} <= {2'b00, w_first};
      {y_carry_q, y_wraps_q, y_last, y_last_lane} <= {2'b00, y_first, 2'b00};
    end
  end
endmodule

`default_nettype wire
