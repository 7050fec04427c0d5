// Draws a Plotly figure, and on later calls changes it in place.

function loaded(address) {
  window.amlPlotly ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: address });
    script.onload = () => resolve(window.Plotly);
    script.onerror = (error) => {
      window.amlPlotly = null;
      reject(error);
    };
    document.head.append(script);
  });
  return window.amlPlotly;
}

async function draw(plot) {
  const Plotly = await loaded(plot.given.data.library);
  const { figure, config } = plot.given.data;
  if (figure === plot.drawn || !plot.isConnected) return;
  const isNew = !plot.drawn;
  plot.drawn = figure;
  const { data, layout } = JSON.parse(figure);
  layout.font.family = getComputedStyle(plot.parentElement).fontFamily;
  plot.style.height = `${layout.height}px`;
  await Plotly.react(plot, data, layout, config);
  if (!isNew) return;
  plot.on("plotly_click", ({ points }) => {
    const site = points.find((point) => point.customdata)?.customdata[0];
    if (site !== undefined && plot.given.data.is_clickable) plot.given.setTriggerValue("site", site);
  });
  new ResizeObserver((_, observer) => {
    if (!plot.isConnected) {
      observer.disconnect();
      Plotly.purge(plot); // a browser has only a few WebGL contexts
    } else if (plot.clientWidth && plot.clientWidth !== plot._fullLayout.width) {
      Plotly.Plots.resize(plot);
    }
  }).observe(plot);
}

export default function (given) {
  const parent = given.parentElement;
  const plot = parent.querySelector(".aml-plot") ?? parent.appendChild(document.createElement("div"));
  plot.classList.add("aml-plot");
  plot.given = given;
  draw(plot);
}
