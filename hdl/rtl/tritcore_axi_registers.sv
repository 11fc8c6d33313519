`default_nettype none

// tritcore_axi_registers is the AXI4-Lite slave. Every access is answered with
// OKAY, whatever the master is doing: on many processors an error response to a
// write cannot be traced to its instruction, and stops the system.
module tritcore_axi_registers #(
    parameter integer COLS_LIMIT = 8192,
    parameter integer ADDR_W     = 32,
    parameter integer BURST      = 16
) (
    input  wire         clk,
    input  wire         rst,
    output logic        irq,

    input  wire  [5:0]  s_axil_awaddr,
    input  wire         s_axil_awvalid,
    output wire         s_axil_awready,
    input  wire  [31:0] s_axil_wdata,
    input  wire  [3:0]  s_axil_wstrb,
    input  wire         s_axil_wvalid,
    output wire         s_axil_wready,
    output wire  [1:0]  s_axil_bresp,
    output logic        s_axil_bvalid,
    input  wire         s_axil_bready,
    input  wire  [5:0]  s_axil_araddr,
    input  wire         s_axil_arvalid,
    output wire         s_axil_arready,
    output logic [31:0] s_axil_rdata,
    output wire  [1:0]  s_axil_rresp,
    output logic        s_axil_rvalid,
    input  wire         s_axil_rready,

    output logic        start,  // these three last one cycle
    output logic        abort,
    output logic        clear,
    input  wire         busy,
    input  wire         done,
    input  wire  [2:0]  outcome,
    input  wire  [31:0] cycles,

    // The job. It stands still from two cycles before start until busy falls.
    output wire  [31:0] rows,
    output wire  [31:0] cols,
    output wire  [31:0] group,
    output wire  [63:0] x_addr,
    output wire  [63:0] w_addr,
    output wire  [63:0] y_addr
);
  // A register's number is its offset divided by four. The job is 7 to 15.
  localparam [3:0] ID = 0, MAX_COLS = 1, BUILD = 2, CONTROL = 3, STATUS = 4, IRQ_ENABLE = 5, CYCLES = 6;
  localparam integer FIRST_OF_JOB = 7;

  wire [3:0] written = s_axil_awaddr[5:2];
  wire [3:0] read = s_axil_araddr[5:2];
  wire unused_byte_offsets = |{s_axil_awaddr[1:0], s_axil_araddr[1:0]};

  // A write's address and data are taken together, a cycle after both are there.
  logic write_q;
  assign {s_axil_awready, s_axil_wready} = {2{write_q}};
  assign {s_axil_bresp, s_axil_rresp} = 4'd0;

  logic irq_enable_q;
  wire command = !rst && write_q && s_axil_wstrb[0] && written == CONTROL;

  always_ff @(posedge clk) begin
    write_q       <= !rst && s_axil_awvalid && s_axil_wvalid && !write_q && !s_axil_bvalid;
    s_axil_bvalid <= !rst && (write_q || (s_axil_bvalid && !s_axil_bready));

    start <= command && s_axil_wdata[0] && !busy;
    abort <= command && s_axil_wdata[1];
    clear <= command && s_axil_wdata[2];

    if (write_q && s_axil_wstrb[0] && written == IRQ_ENABLE) irq_enable_q <= s_axil_wdata[0];
    if (rst) irq_enable_q <= 1'b0;
    // It falls with done, so it is low once the write that clears it has been answered.
    irq <= !rst && irq_enable_q && done && !start && !clear;
  end

  wire [16*32-1:0] all;
  assign all[32*ID+:32]         = 32'h5452_4931;  // "TRI1"
  assign all[32*MAX_COLS+:32]   = COLS_LIMIT;
  assign all[32*BUILD+:32]      = {BURST[15:0], ADDR_W[15:0]};
  assign all[32*CONTROL+:32]    = 32'd0;
  assign all[32*STATUS+:32]     = {25'd0, outcome, 2'd0, done, busy};
  assign all[32*IRQ_ENABLE+:32] = {31'd0, irq_enable_q};
  assign all[32*CYCLES+:32]     = cycles;
  assign {y_addr, w_addr, x_addr, group, cols, rows} = all[16*32-1:32*FIRST_OF_JOB];

  // The job is reset a cycle late, before any access can come. Straight from the
  // active-low port, yosys would spend an inverter on each of its Xilinx flip-flops.
  logic was_reset_q;
  always_ff @(posedge clk) was_reset_q <= rst;

  for (genvar i = 4 * FIRST_OF_JOB; i < 64; i = i + 1) begin : g_job_byte
    localparam integer NUMBER = i / 4;
    logic [7:0] value_q;

    always_ff @(posedge clk) begin
      if (write_q && !busy && written == NUMBER[3:0] && s_axil_wstrb[i%4]) value_q <= s_axil_wdata[8*(i%4)+:8];
      if (was_reset_q) value_q <= 8'd0;
    end
    assign all[8*i+:8] = value_q;
  end

  assign s_axil_arready = !s_axil_rvalid;

  always_ff @(posedge clk) begin
    s_axil_rvalid <= !rst && (s_axil_rvalid ? !s_axil_rready : s_axil_arvalid);
    if (s_axil_arready) s_axil_rdata <= all[{read, 5'd0}+:32];
  end
endmodule

`default_nettype wire
