// The console's two kinds of state: where the user is, which the URL holds, and what the service has answered.

import { createContext, useContext, useEffect, useLayoutEffect, useRef, useState } from "./vendor/htm-preact.js";

const RETRY_MS = 2_000;
const TYPING_PAUSE_MS = 120;

// Its value changes when every answer may have: with a new key, a new model, or the end of an outage.
export const Revision = createContext("");

const placeInUrl = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
}

// Returns the URL's parameters, and a function that changes some of them. With `replace`, Back skips that change.
export function usePlace() {
  const [place, setPlace] = useState(placeInUrl);
  useLayoutEffect(() => {
    const follow = () => setPlace(placeInUrl());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  function go(changes, { replace = false } = {}) {
    const link = linkTo({ ...placeInUrl(), ...changes });
    if (link !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", link);
    setPlace(placeInUrl());
  }
  return [place, go];
}

// Calls `load` whenever the `inputs` change, and drops an answer that was overtaken. It tries again by itself after an
// outage, and while `load` gives null. The previous `data` stays until the next arrives, with `loading` set.
// A change of `refresh`, and each `every` ms, load the same thing again without showing that.
export function useAnswer(load, inputs, { refresh, every } = {}) {
  const revision = useContext(Revision);
  const question = JSON.stringify(inputs);
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    let isCurrent = true;
    let timer;
    async function ask() {
      let wait = every;
      try {
        const data = await load();
        if (!isCurrent) return;
        if (data === null) wait = 1;
        else setAnswer({ question, data });
      } catch (error) {
        if (!isCurrent) return;
        if (error.isTransient) wait = RETRY_MS;
        setAnswer((previous) => ({ question, error, data: previous.question === question ? previous.data : undefined }));
      }
      if (wait) timer = setTimeout(ask, wait);
    }
    ask();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [question, revision, refresh]);
  const loading = answer.question !== question;
  return { data: answer.data, error: loading ? undefined : answer.error, loading };
}

// Follows the value once it has stopped changing, so that typing and dragging do not send a request for each step.
export function useSettled(value) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

// Returns a ref for an input, which is written to only when the value changes. A half-typed date is thus left alone.
export function useShownValue(value) {
  const input = useRef();
  useLayoutEffect(() => {
    if (input.current.value !== value) input.current.value = value;
  }, [value]);
  return input;
}
