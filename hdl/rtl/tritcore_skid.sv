`default_nettype none

// tritcore_skid is an output register with a spare slot, which catches the word
// that is under way when the receiver stalls. That lets in_ready be a register.
// out_data is zero while out_valid is low.
module tritcore_skid #(
    parameter integer WIDTH = 1
) (
    input  wire              clk,
    input  wire              rst,

    input  wire  [WIDTH-1:0] in_data,
    input  wire              in_valid,
    output logic             in_ready,       // the spare slot is empty
    output wire              in_ready_next,  // in_ready, one cycle early

    output logic [WIDTH-1:0] out_data,
    output logic             out_valid,
    input  wire              out_ready
);
  logic [WIDTH-1:0] spare_q;

  wire out_free = !out_valid || out_ready;
  wire waiting = in_valid || !in_ready;
  assign in_ready_next = out_free || !waiting;

  always_ff @(posedge clk) begin
    in_ready  <= rst || in_ready_next;
    out_valid <= !rst && (waiting || !out_free);
    if (in_ready) spare_q <= in_data;
    if (out_free) out_data <= in_ready ? in_data & {WIDTH{in_valid}} : spare_q;
    if (rst) out_data <= {WIDTH{1'b0}};
  end
endmodule

`default_nettype wire
