/** Stands between clients and a broker, so that a test can lose a connection at one end only. */

import { once } from "node:events";
import { connect, createServer } from "node:net";

export class Proxy {
  url;
  #pairs = [];
  #hear = () => undefined;

  static async start(test, brokerUrl) {
    const proxy = new Proxy();
    const server = createServer((client) => proxy.#relay(client, new URL(brokerUrl)));
    await once(server.listen(0, "127.0.0.1"), "listening");
    proxy.url = `127.0.0.1:${server.address().port}`;
    test.after(() => {
      server.close();
      proxy.#pairs.flat().forEach((socket) => socket.destroy());
    });
    return proxy;
  }

  /** Resolves when the broker next sends these words. */
  hears(words) {
    return new Promise((resolve) => (this.#hear = (data) => data.includes(words) && resolve()));
  }

  /** The broker learns of it only when the function returned is called. */
  cutOffClients() {
    const pairs = [...this.#pairs];
    pairs.forEach(([client]) => client.destroy());
    return () => pairs.forEach(([, broker]) => broker.destroy());
  }

  #relay(client, { hostname, port }) {
    const broker = connect(port, hostname);
    this.#pairs.push([client, broker]);
    for (const socket of [client, broker]) socket.on("error", () => socket.destroy());
    client.pipe(broker).pipe(client);
    broker.on("data", (data) => this.#hear(data));
  }
}
