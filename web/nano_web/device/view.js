// The Device view: keeps the last few minutes of samples, and shows the board and the memory plans.

import { byId, setText } from "../lib/dom.js";
import { SPAN } from "./chart.js";
import { renderModelPlan, renderProcessPlan } from "./plan.js";
import { SensorCharts } from "./sensors.js";

export class DeviceView {
  topics = ["device"];
  #connection;
  #charts = new SensorCharts(byId("charts"));
  #samples = [];
  #status = {};

  constructor(connection) {
    this.#connection = connection;
    connection.on("status", (status) => (this.#status = status));
    // A board without a battery may set its clock back, which leaves older samples in the future.
    connection.on("device", ({ sample }) => this.#show([...this.#samples.filter((s) => s.time < sample.time), sample]));
  }

  async refresh() {
    setText(byId("device-error"), "");
    try {
      const { board, cpu, history, plans, memory } = await this.#connection.request("device.info");
      const { model, version } = this.#status;
      const running = model && `${model.quantization} on ${model.device}`;
      setText(byId("device-name"), board ?? "This computer");
      setText(byId("device-summary"), [cpu, running, version && `nano ${version}`].filter(Boolean).join(" · "));
      byId("plans").replaceChildren(renderProcessPlan(memory), ...plans.map(renderModelPlan));
      if (history.length) this.#show(history);
    } catch (error) {
      if (this.#connection.isOpen) setText(byId("device-error"), error.message);
    }
  }

  #show(samples) {
    const now = samples.at(-1).time;
    this.#samples = samples.filter(({ time }) => time <= now && time >= now - SPAN);
    byId("device-loading").hidden = true;
    this.#charts.draw(this.#samples);
  }
}
