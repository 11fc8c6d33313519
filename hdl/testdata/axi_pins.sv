`default_nettype none

// axi_pins fits tritcore_axi's ports to a package for place and route. It puts a
// register on every port, as an interconnect would, so the clock figure covers
// the paths in and out. The inputs shift in through one pin, and each output pin
// is the parity of four ports.
module axi_pins (
    input  wire         aclk,
    input  wire         serial,
    output logic [67:0] parity
);
  `include "axi_ports.svh"

  logic [193:0] inputs_q;
  logic [271:0] outputs_q;

  assign {aresetn, s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
          m_axi_awready, m_axi_wready, m_axi_bid, m_axi_bvalid, m_axi_arready, m_axi_rid, m_axi_rlast, m_axi_rvalid,
          m_axi_bresp, m_axi_rresp, s_axil_wstrb, s_axil_awaddr, s_axil_araddr, s_axil_wdata, m_axi_rdata} = inputs_q;

  always_ff @(posedge aclk) begin
    // Inverted, so that yosys cannot merge these with the design's own registers.
    inputs_q <= ~{inputs_q[192:0], serial};
    // The ports left out are constant.
    outputs_q <= {irq, s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid,
                  m_axi_awvalid, m_axi_wlast, m_axi_wvalid, m_axi_arvalid, m_axi_rready,
                  m_axi_awlen, m_axi_arlen, m_axi_wstrb, s_axil_rdata, m_axi_awaddr, m_axi_araddr, m_axi_wdata};
    parity <= outputs_q[0+:68] ^ outputs_q[68+:68] ^ outputs_q[136+:68] ^ outputs_q[204+:68];
  end
endmodule

`default_nettype wire
