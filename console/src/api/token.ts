// The token lasts as long as the tab, or until signing out if the user asks. It never goes into a URL.
const KEY = "weir.token";

export function token(): string | null {
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
}

export function keepToken(secret: string, remember: boolean) {
  forgetToken();
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
}

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}
