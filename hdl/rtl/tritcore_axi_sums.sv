`default_nettype none

// tritcore_axi_sums queues the sums, four to a word, and never refuses one. So
// the read channel never waits for the write channel, which would deadlock with
// a memory that serves one burst at a time.
//
// Instead, reads are requested only while there is room: while less than half
// of the queue is in use. The other half holds 2 * DEPTH sums, and at most DEPTH
// beats are on the bus and a dozen in the engine.
module tritcore_axi_sums #(
    parameter integer DEPTH = 128  // in words
) (
    input  wire                    clk,
    input  wire                    empty,  // discard everything

    input  wire  [31:0]            sum,
    input  wire                    sum_last,
    input  wire                    sum_valid,

    output logic [$clog2(DEPTH):0] words,
    output wire                    room,
    input  wire                    fetch,
    output logic [127:0]           word    // the one last fetched
);
  localparam integer INDEX_W = $clog2(DEPTH);

  logic [INDEX_W-1:0] head_q, tail_q;
  logic [1:0] lane_q;
  wire completes = sum_valid && (&lane_q || sum_last);

  assign room = words[INDEX_W:INDEX_W-1] == 2'd0;

  always_ff @(posedge clk) begin
    if (sum_valid) lane_q <= lane_q + 1'b1;
    if (completes) tail_q <= tail_q + 1'b1;
    if (fetch) head_q <= head_q + 1'b1;
    if (completes != fetch) words <= words + {{INDEX_W{fetch}}, 1'b1};
    if (empty) {lane_q, tail_q, head_q, words} <= '0;
  end

  // A sum also fills the lanes after its own, so a short word has no stale bits.
  wire [3:0] filled = 4'b1111 << lane_q;

  for (genvar lane = 0; lane < 4; lane = lane + 1) begin : g_lane
    (* no_rw_check *) logic [31:0] ram[0:DEPTH-1];

    always_ff @(posedge clk) begin
      if (sum_valid && filled[lane]) ram[tail_q] <= sum;
      if (fetch) word[32*lane+:32] <= ram[head_q];
    end
  end
endmodule

`default_nettype wire
