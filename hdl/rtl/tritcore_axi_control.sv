`default_nettype none

// tritcore_axi_control takes a job through its three phases, and keeps its first
// failure. AXI cannot withdraw a request, so every job drains before it is done.
//
//   start --> planning --> run --> draining --> done
//                 '---- refused -----^
module tritcore_axi_control (
    input  wire         clk,
    input  wire         rst,

    input  wire         start,
    input  wire         abort,
    input  wire         clear,
    output logic        busy,
    output logic        done,
    output logic [2:0]  outcome,
    output logic [31:0] cycles,

    input  wire         planned,      // the next three are valid
    input  wire         bad_shape,
    input  wire         bad_address,
    input  wire         overlap,

    output logic        launch,       // the first cycle of run
    output logic        run,          // new bursts may begin
    input  wire         read_error,
    input  wire         write_error,
    input  wire         bad_planes,
    input  wire         all_sent,     // the result's last burst has begun
    input  wire         bus_idle
);
  localparam [2:0] OK = 0, BAD_SHAPE = 1, BAD_ADDRESS = 2, OVERLAP = 3;
  localparam [2:0] READ_ERROR = 4, WRITE_ERROR = 5, BAD_PLANES = 6, ABORTED = 7;

  wire [2:0] failure =
      planned && bad_shape   ? BAD_SHAPE :
      planned && bad_address ? BAD_ADDRESS :
      planned && overlap     ? OVERLAP :
      read_error             ? READ_ERROR :
      write_error            ? WRITE_ERROR :
      bad_planes             ? BAD_PLANES :
      abort                  ? ABORTED : OK;

  logic judged_q;  // outcome now has the plan's verdict
  logic draining_q;
  wire healthy = outcome == OK;
  wire stop = (judged_q || run) && (!healthy || all_sent);
  wire finish = draining_q && bus_idle;

  always_ff @(posedge clk) begin
    judged_q   <= !rst && planned;
    launch     <= !rst && judged_q && !stop;
    run        <= !rst && (judged_q || run) && !stop;
    draining_q <= !rst && (stop || (draining_q && !finish));
    busy       <= !rst && (start || (busy && !finish));
    done       <= !rst && (finish || (done && !start && !clear));

    if (busy && healthy) outcome <= failure;
    if (busy) cycles <= cycles + 1'b1;
    if (rst || start) {outcome, cycles} <= '0;
  end
endmodule

`default_nettype wire
