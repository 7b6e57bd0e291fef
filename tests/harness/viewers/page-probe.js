// What tests/harness/browser.c runs inside the HTML export. It is loaded before the page's own script, to hear of its
// errors, and knows the page only as a reader does: by what is shown.
window.probe = (() => {
	const faults = [];
	const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter((node) => node.checkVisibility());
	const texts = (selector, within) => all(selector, within).map((node) => node.textContent);
	const frame = () => new Promise(requestAnimationFrame);

	addEventListener('error', (event) => faults.push(`throws ${event.error?.stack ?? event.message}`));
	addEventListener('securitypolicyviolation', (event) => faults.push(`asks for ${event.blockedURI}`));
	addEventListener('pointerdown', () => (probe.isPressed = true), true);
	addEventListener('pointerup', () => (probe.isPressed = false), true);
	addEventListener('click', () => probe.taps++, true);
	addEventListener('touchend', (event) => event.defaultPrevented && probe.taps++);
	window.alert = () => faults.push('runs a name as a script');

	function search(where) {
		const [selector, text = ''] = where.split(/\|(.*)/s);
		return all(selector).find((node) => node.textContent.includes(text));
	}

	/** A lane or chart is named by its row, and pointed at on its canvas. */
	function find(where) {
		const node = search(where);
		if (!node) throw new Error(`nothing is shown at ${where}`);
		return node.matches('.track') ? node.querySelector('canvas') : node;
	}

	function pixel(canvas, xShare, yShare) {
		return [...canvas.getContext('2d').getImageData(canvas.width * xShare, canvas.height * yShare, 1, 1).data];
	}

	function lightness(colour) {
		const [red, green, blue] = colour.match(/[\d.]+/g).map((value) => (value / 255) ** 2.2);
		return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
	}

	function checkContrast(node) {
		let behind = node;
		while (getComputedStyle(behind).backgroundColor === 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
		const [a, b] = [lightness(getComputedStyle(node).color), lightness(getComputedStyle(behind).backgroundColor)];
		if ((Math.max(a, b) + 0.05) / (Math.min(a, b) + 0.05) < 4.5) faults.push(`has faint text: ${node.textContent.slice(0, 80)}`);
	}

	function useFlame(wanted) {
		const section = document.getElementById('flame');
		const boxes = () => all('.flame div', section);
		const [input, reset] = section.querySelectorAll('.heading > :is(input, button)');
		const seen = {root: boxes()[0].textContent, labels: texts('.flame div', section), boxes: boxes().length};

		input.value = wanted;
		input.dispatchEvent(new Event('input'));
		seen.matched = texts('.matched', section).join();
		seen.highlighted = all('.match', section).length;
		boxes().reduce((a, b) => (b.offsetWidth <= a.offsetWidth ? b : a)).click();
		if (section.querySelector('.selected').style.width !== '100%') faults.push('does not zoom to a frame');
		reset.click();
		if (boxes().length !== seen.boxes) faults.push('does not zoom out of a frame');
		return seen;
	}

	function useTracks(section) {
		const rows = all('.track:not(.axis)', section);
		const canvases = rows.slice(0, 12).map((row) => row.querySelector('canvas'));
		const picture = () => all('canvas', section).slice(0, 4).map((canvas) => canvas.toDataURL()).join();
		const reset = all('.controls button', section).pop();
		reset.click();
		const whole = picture();
		const blank = canvases.filter((canvas) => !canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean));
		const tooltips = canvases.map((canvas) => {
			const {left, width, bottom} = canvas.getBoundingClientRect();
			canvas.dispatchEvent(new PointerEvent('pointermove', {clientX: left + width / 2, clientY: bottom - 2}));
			return texts('.tooltip div').join('; ');
		});

		all('.controls button', section).find((node) => node.title === 'Zoom in').click();
		if (picture() === whole) faults.push('does not zoom in time');
		reset.click();
		if (picture() !== whole) faults.push('does not zoom out in time');
		return {lanes: rows.map((row) => row.firstChild.textContent), blank: blank.length, tooltips};
	}

	function checkText(text) {
		const broken = /.{0,60}(NaN|undefined|Infinity|\[object |\u00b5s).{0,60}/.exec(text);
		if (broken) faults.push(`shows a broken value: ${broken[0]}`);
	}

	return {
		isPressed: false,
		taps: 0,
		all,
		find,
		settle: () => frame().then(frame),
		text: (where) => (search(where)?.innerText ?? '').replace(/\s+/g, ' ').trim(),
		focused: () => document.activeElement.innerText.replace(/\s+/g, ' '),
		isClear: (where, x, y) => pixel(find(where), x, y)[3] === 0,
		/** Whether the canvas has that colour of the style sheet there. */
		has(where, x, y, name) {
			const hex = pixel(find(where), x, y).map((value) => value.toString(16).padStart(2, '0')).join('');
			return `#${hex}` === `${getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim()}ff`;
		},
		isOnScreen(where) {
			const {top, bottom} = find(where).getBoundingClientRect();
			return top < innerHeight && bottom > 0;
		},

		checked(value) {
			if (faults.length) throw new Error(`the page ${faults[0]}`);
			return value;
		},

		async point(where, xShare, yShare) {
			find(where).scrollIntoView({block: 'center'});
			await this.settle();
			const {left, top, width, height} = find(where).getBoundingClientRect();
			return {x: left + width * xShare, y: top + height * yShare};
		},

		checkLook(width, isDark) {
			if (lightness(getComputedStyle(document.body).backgroundColor) < 0.5 !== isDark) faults.push('has the wrong colours');
			for (const node of all('html, .scroll, nav > div, .inspector'))
				if (node.scrollWidth > Math.min(width, node.clientWidth + 1)) faults.push(`is ${node.scrollWidth} px wide at: ${node.innerText.slice(0, 200)}`);
			for (const canvas of all('canvas').slice(0, 8))
				if (canvas.width !== canvas.clientWidth || canvas.width < 250) faults.push(`has a canvas of ${canvas.width} px`);
			for (const selector of ['h1', '.note', '.finding dt', '.actions button', 'nav a', '.summary', 'th', '.warnings li', '.flame div', '.layer span'])
				all(selector).slice(0, 3).forEach(checkContrast);
		},

		sweep(wanted) {
			const seen = {flames: {}};
			// These come first, since a scroll bar would change the canvases' width.
			for (const id of ['timeline', 'charts']) if (document.getElementById(id)) seen[id] = useTracks(document.getElementById(id));
			all('.scroll > button').forEach((more) => more.click());
			all('tr[aria-expanded="false"]:nth-child(-n + 3)').forEach((row) => row.click());
			all('th[tabindex]:first-child').forEach((heading) => heading.click());
			for (const tab of all('#flame .tabs button')) {
				tab.click();
				seen.flames[tab.textContent] = useFlame(wanted);
			}
			for (const control of [...all('.finding button').slice(0, 12), ...all('.layer button').slice(0, 12)]) {
				control.click();
				checkText(texts('.inspector').join());
			}
			checkText((seen.text = document.body.innerText));
			if (document.querySelector('b, img, [src], [href]:not([href^="#"])') || document.scripts.length !== 2)
				faults.push('has markup that is not its own');
			return seen;
		},
	};
})();
