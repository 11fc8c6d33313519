`default_nettype none

// tritcore_axi_reader requests the vector and then the matrix, up to READ_AHEAD
// words before they arrive.
module tritcore_axi_reader #(
    parameter integer WORD_W     = 28,
    parameter integer BURST      = 16,
    parameter integer READ_AHEAD = 128
) (
    input  wire               clk,
    input  wire               rst,
    input  wire               launch,
    input  wire               run,
    input  wire               room,       // for the sums of READ_AHEAD more beats
    input  wire  [WORD_W-1:0] x_first,
    input  wire  [WORD_W-1:0] x_last,
    input  wire  [WORD_W-1:0] w_first,
    input  wire  [WORD_W-1:0] w_last,

    output wire  [WORD_W+3:0] m_axi_araddr,
    output wire  [7:0]        m_axi_arlen,
    output wire               m_axi_arvalid,
    input  wire               m_axi_arready,
    input  wire               received,   // a word transfers on R...
    input  wire               failed,     // ...with an error response

    output wire               last_word,  // the next word on R ends the matrix
    output logic              read_error,
    output wire               idle
);
  localparam integer OWED_W = READ_AHEAD < 256 ? 9 : $clog2(READ_AHEAD) + 1;
  localparam integer MOST_BEFORE_A_BURST = READ_AHEAD - BURST;

  logic in_matrix_q, load_matrix_q, all_requested_q;
  logic [OWED_W-1:0] owed_q;  // words requested and not yet received
  logic allow_q;
  wire begins, is_last;

  tritcore_axi_bursts #(.WORD_W(WORD_W), .BURST(BURST)) bursts (
      .clk, .rst, .run, .load(launch || load_matrix_q),
      .first(in_matrix_q ? w_first : x_first), .last(in_matrix_q ? w_last : x_last),
      .allow(allow_q), .begins, .is_last,
      .addr(m_axi_araddr), .len(m_axi_arlen), .valid(m_axi_arvalid), .ready(m_axi_arready)
  );

  wire vector_requested = m_axi_arvalid && m_axi_arready && is_last && !in_matrix_q;
  wire [OWED_W-1:0] added = {{(OWED_W - 8) {1'b0}}, m_axi_arlen} + 1'b1;

  always_ff @(posedge clk) begin
    load_matrix_q   <= run && vector_requested;
    in_matrix_q     <= run && (in_matrix_q || vector_requested);
    all_requested_q <= run && (all_requested_q || (begins && is_last && in_matrix_q));
    // Bursts are three cycles apart, so this has seen the one before.
    allow_q         <= room && owed_q <= MOST_BEFORE_A_BURST[OWED_W-1:0];
    owed_q          <= rst ? '0 : owed_q + (begins ? added : '0) - {{(OWED_W - 1) {1'b0}}, received};
    read_error      <= received && failed;
  end

  assign last_word = all_requested_q && owed_q == 1;
  assign idle      = owed_q == 0 && !m_axi_arvalid;
endmodule

`default_nettype wire
