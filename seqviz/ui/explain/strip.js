// A row of tokens, one of which is chosen by a click or the arrow keys. Python wrote and escaped the markup.
export default function ({ parentElement, data, setTriggerValue }) {
  const strip = parentElement.querySelector(".strip");
  strip.innerHTML = data.html;
  const tokens = [...strip.querySelectorAll("span")];
  const chosen = tokens[data.step];
  if (chosen.offsetTop < strip.scrollTop || chosen.offsetTop > strip.scrollTop + strip.clientHeight - 30)
    strip.scrollTop = chosen.offsetTop - 60;
  const pick = (step) => step >= data.first && step <= data.last && setTriggerValue("picked", step);
  strip.onclick = (event) => pick(tokens.indexOf(event.target));
  strip.onkeydown = (event) => {
    const step = { ArrowLeft: data.step - 1, ArrowRight: data.step + 1, Home: data.first, End: data.last }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    pick(step);
  };
}
