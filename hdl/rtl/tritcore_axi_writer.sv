`default_nettype none

// tritcore_axi_writer writes the queued sums to the result. A burst begins only
// when all its words are in the queue, so it can finish whatever becomes of the
// job. Its address and its data do not wait for each other.
module tritcore_axi_writer #(
    parameter integer WORD_W  = 28,
    parameter integer BURST   = 16,
    parameter integer COUNT_W = 8
) (
    input  wire                clk,
    input  wire                rst,
    input  wire                launch,
    input  wire                run,
    input  wire  [WORD_W-1:0]  y_first,
    input  wire  [WORD_W-1:0]  y_last,
    input  wire  [1:0]         y_last_lane,

    input  wire  [COUNT_W-1:0] words,  // these two: see tritcore_axi_sums
    output wire                fetch,

    output wire  [WORD_W+3:0]  m_axi_awaddr,
    output wire  [7:0]         m_axi_awlen,
    output wire                m_axi_awvalid,
    input  wire                m_axi_awready,
    output logic [15:0]        m_axi_wstrb,
    output logic               m_axi_wlast,
    output logic               m_axi_wvalid,
    input  wire                m_axi_wready,
    input  wire                answered,  // a response transfers on B...
    input  wire                failed,    // ...and is an error

    output logic               all_sent,
    output logic               write_error,
    output wire                idle
);
  logic sending_q;  // a burst has words left to fetch
  logic [7:0] more_q;  // how many after the next
  logic ends_result_q;
  logic [4:0] unanswered_q;  // bursts, up to 16
  wire begins, is_last;
  wire queued = {8'd0, words} > {{COUNT_W{1'b0}}, m_axi_awlen};

  tritcore_axi_bursts #(.WORD_W(WORD_W), .BURST(BURST)) bursts (
      .clk, .rst, .run, .load(launch), .first(y_first), .last(y_last),
      .allow(queued && !sending_q && !unanswered_q[4]), .begins, .is_last,
      .addr(m_axi_awaddr), .len(m_axi_awlen), .valid(m_axi_awvalid), .ready(m_axi_awready)
  );

  wire w_free = !m_axi_wvalid || m_axi_wready;
  wire ends_burst = more_q == 8'd0;
  assign fetch = sending_q && w_free;

  always_ff @(posedge clk) begin
    sending_q    <= !rst && (begins || (sending_q && !(fetch && ends_burst)));
    m_axi_wvalid <= !rst && (sending_q || !w_free);
    if (!sending_q) {more_q, ends_result_q} <= {m_axi_awlen, is_last};
    if (fetch) begin
      more_q      <= more_q - 1'b1;
      m_axi_wlast <= ends_burst;
      m_axi_wstrb <= ends_burst && ends_result_q ? ~(16'hfff0 << {y_last_lane, 2'b00}) : 16'hffff;
    end

    if (begins != answered) unanswered_q <= unanswered_q + {{4{answered}}, 1'b1};
    if (rst) unanswered_q <= 5'd0;
    all_sent    <= begins && is_last;
    write_error <= answered && failed;
  end

  assign idle = unanswered_q == 5'd0 && !m_axi_awvalid && !sending_q && !m_axi_wvalid;
endmodule

`default_nettype wire
